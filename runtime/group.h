/* What a member tells its group. */
#ifndef LEAT_RUNTIME_GROUP_H
#define LEAT_RUNTIME_GROUP_H

struct future;

/* The member has its result. Results count in this order, whenever their callbacks run. */
void group_member_ended(struct future *future, const struct future *member, int status);

/* A member's status is stored, and its callback has run. */
void group_member_published(struct future *future);

#endif
