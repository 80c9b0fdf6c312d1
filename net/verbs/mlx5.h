/* DC queue pairs, by the calls of libmlx5, which is loaded on first need. */
#ifndef LEAT_NET_VERBS_MLX5_H
#define LEAT_NET_VERBS_MLX5_H

#include "net/verbs/state.h"

/* Whether the rail's driver is mlx5. If not, the last error is set. All else comes after this. */
int mlx5_admit(const struct rail *rail);
uint32_t mlx5_paging(const struct rail *rail, const struct ibv_device_attr_ex *device);

/* What a target is made of. It answers from the source GID of `address`. */
struct target_plan {
    struct ibv_srq *srq;
    const struct ibv_ah_attr *address;
    unsigned access;
    uint32_t key;
};

/* Each leaves its queue pair ready for use, or NULL. */
int mlx5_make_target(struct port *port, struct target_plan plan, struct ibv_qp **qp);
int mlx5_make_initiator(struct port *port, uint32_t inline_limit, struct ibv_qp **qp);
/* Drops all that an initiator has been given, and its completions, and makes it ready again. */
int mlx5_restart(const struct port *port, struct ibv_qp *qp);

/* A terminal's `start` is its target's key. */
int mlx5_post(struct ibv_qp *qp, struct ibv_ah *address, struct terminal target,
              const struct ibv_send_wr *requests);

#endif
