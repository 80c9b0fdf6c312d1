/* The double of libmlx5: as much of mlx5dv as DC needs. */
#include "tests/net/fake_verbs/fabric.h"

bool mlx5dv_is_supported(struct ibv_device *device)
{
    return device && !fake_verbs_model.foreign;
}

int mlx5dv_query_device(struct ibv_context *ctx_in, struct mlx5dv_context *attrs_out)
{
    if (!mlx5dv_is_supported(ctx_in->device))
        return EOPNOTSUPP;
    *attrs_out = (struct mlx5dv_context){.comp_mask = attrs_out->comp_mask &
                                                      MLX5DV_CONTEXT_MASK_DC_ODP_CAPS};
    if (attrs_out->comp_mask && !fake_verbs_model.no_paging && !fake_verbs_model.no_dc_paging)
        attrs_out->dc_odp_caps = IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_WRITE |
                                 IBV_ODP_SUPPORT_READ | IBV_ODP_SUPPORT_SRQ_RECV;
    return 0;
}

struct ibv_qp *mlx5dv_create_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *qp_attr,
                                struct mlx5dv_qp_init_attr *mlx5_qp_attr)
{
    bool dc = mlx5_qp_attr->comp_mask & MLX5DV_QP_INIT_ATTR_MASK_DC;

    if (!mlx5dv_is_supported(context->device)) {
        errno = EOPNOTSUPP;
        return NULL;
    }
    return fake_verbs_create_dc(qp_attr, dc ? &mlx5_qp_attr->dc_init_attr : NULL);
}

struct mlx5dv_qp_ex *mlx5dv_qp_ex_from_ibv_qp_ex(struct ibv_qp_ex *qp)
{
    return &((struct qp *)((char *)qp - offsetof(struct qp, ex)))->dv;
}
