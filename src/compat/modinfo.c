// SPDX-License-Identifier: GPL-2.0
/* Lets modinfo tell what the module was built for, and how. */

#include "shim/mlx4_ib.h"

MODULE_INFO(mlx4_ib_build_id, MLX4_IB_BUILD_ID_TEXT);
MODULE_INFO(rust_build, CM_PV_RUST_BUILD);
