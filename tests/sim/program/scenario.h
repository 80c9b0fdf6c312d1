/* What a seed stands for. */
#ifndef LEAT_TESTS_SIM_SCENARIO_H
#define LEAT_TESTS_SIM_SCENARIO_H

/* Runs the job of the run's seed, and returns if every check has passed. Once in a process. */
void scenario_run(void);

#endif
