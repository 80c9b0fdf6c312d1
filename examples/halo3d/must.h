/* The solver cannot go on after a failure, so it says why and exits. leat-run ends the others. */
#ifndef HALO3D_MUST_H
#define HALO3D_MUST_H

#ifndef PROGRAM
#define PROGRAM "halo3d"
#endif

_Noreturn void fail(const char *why);
void must_succeed(int status);
void *must_allocate(void *memory);

#endif
