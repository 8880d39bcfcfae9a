/* nvrtc.c: the stand-in for NVRTC. The simulated driver loads any image. */
#include <string.h>

#include "stand_in.h"

static const char image[] = "simulated kernel";

CREATES(nvrtcCreateProgram)
SUCCEEDS(nvrtcAddNameExpression)
SUCCEEDS(nvrtcCompileProgram)
SUCCEEDS(nvrtcDestroyProgram)
EXPLAINS(nvrtcGetErrorString)

#define GIVES_TEXT(name, text)                                                 \
	EXPORTED int name##Size(const void *program, size_t *size)             \
	{                                                                      \
		(void)program;                                                 \
		*size = sizeof(text);                                          \
		return 0;                                                      \
	}                                                                      \
	EXPORTED int name(const void *program, char *answer)                   \
	{                                                                      \
		(void)program;                                                 \
		memcpy(answer, text, sizeof(text));                            \
		return 0;                                                      \
	}

GIVES_TEXT(nvrtcGetCUBIN, image)
GIVES_TEXT(nvrtcGetPTX, image)
GIVES_TEXT(nvrtcGetProgramLog, "")

EXPORTED int
nvrtcGetLoweredName(const void *program, const char *name, const char **lowered)
{
	(void)program;
	*lowered = name;
	return 0;
}

EXPORTED int
nvrtcVersion(int *major, int *minor)
{
	*major = CUDA_MAJOR;
	*minor = CUDA_MAJOR == 12 ? 9 : 0;
	return 0;
}
