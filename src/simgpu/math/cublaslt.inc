/* cublaslt.inc: the calls of cuBLASLt. stand_in.h explains the rows. */
/* clang-format off */

TELLS_VERSION(cublasLtGetProperty, CUDA_MAJOR, 9)
EXPLAINS(cublasLtGetStatusName)
EXPLAINS(cublasLtGetStatusString)
CREATES(cublasLtCreate)
CREATES(cublasLtMatmulPreferenceCreate)
SUCCEEDS(cublasLtDestroy)
SUCCEEDS(cublasLtMatmulAlgoConfigSetAttribute)
SUCCEEDS(cublasLtMatmulAlgoInit)
SUCCEEDS(cublasLtMatmulPreferenceDestroy)
SUCCEEDS(cublasLtMatmulPreferenceSetAttribute)
REFUSES(cublasLtMatmulAlgoCheck)
REFUSES(cublasLtMatmulAlgoConfigGetAttribute)
