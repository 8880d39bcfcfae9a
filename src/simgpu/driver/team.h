/*
 * team.h: the devices of a multicast object, which all processes that have it
 * share, and the memory that this process has bound to it.
 */
#pragma once

#include "memory.h"

struct team;

/* These give NULL on failure, or for a file that is no team. */
struct team *team_create(const CUmulticastObjectProp *properties);
struct team *team_import(int file);

/* A new descriptor, or -1. */
int team_export(const struct team *team);

/* Lets go of the memory that is still bound. */
void team_close(struct team *team);

const CUmulticastObjectProp *team_properties(const struct team *team);

CUresult team_add(struct team *team, int device);
bool team_is_complete(const struct team *team);

/* A binding keeps its memory on the card. */
CUresult team_bind(struct team *team, struct memory *memory, uint64_t offset,
		   uint64_t size);
CUresult team_unbind(struct team *team, int device, uint64_t offset,
		     uint64_t size);
