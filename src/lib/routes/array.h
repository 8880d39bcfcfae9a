/* array.h: CUDA arrays under the cap. Each call behaves as the driver's. */
#pragma once

#include "driver/driver.h"

CUresult arrays_create(CUarray *array, const CUDA_ARRAY_DESCRIPTOR *shape);
CUresult arrays_create_3d(CUarray *array, const CUDA_ARRAY3D_DESCRIPTOR *shape);
CUresult arrays_create_mipmap(CUmipmappedArray *array,
			      const CUDA_ARRAY3D_DESCRIPTOR *shape,
			      unsigned level_count);
CUresult arrays_destroy(CUarray array);
CUresult arrays_destroy_mipmap(CUmipmappedArray array);
