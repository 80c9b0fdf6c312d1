/* What the modes have in common. */
#include "net/verbs/mode.h"

#include "net/verbs/rail.h"

const struct mode *mode_of(const struct settings *settings)
{
    return settings->verbs_mode == VERBS_DC ? &dc_mode : &rc_mode;
}

int mode_modify(struct ibv_qp *qp, struct ibv_qp_attr *attributes, int mask)
{
    int error = ibv.modify_qp(qp, attributes, IBV_QP_STATE | mask);

    return error > 0 ? -error : error ? verbs_errno() : 0;
}
