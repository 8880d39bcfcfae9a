/* host_location.h: where a card's driver creates pages of host memory. */
#pragma once

#include <stdbool.h>

/* These are cuda.h's numbers, which its older releases lack. */
#define LOCATION_HOST 2
#define LOCATION_HOST_NUMA 3
#define ATTRIBUTE_HOST_NUMA_ID 134
#define ATTRIBUTE_MAPS_HOST_NUMA 141
#define ATTRIBUTE_MAPS_HOST 145

/* Between these versions there are such pages, and no attribute says so. */
#define FIRST_HOST_NUMA_VERSION 12020
#define FIRST_HOST_ATTRIBUTE_VERSION 12090

struct host_location {
	int type; /* 0 if there are none. */
	int id;
};

/* `read` gives 0 for an attribute that the driver does not know. */
static inline struct host_location
host_location_of(int device, int driver_version,
		 int (*read)(int device, int attribute))
{
	if (read(device, ATTRIBUTE_MAPS_HOST))
		return (struct host_location){LOCATION_HOST, 0};
	bool has_nodes = driver_version >= FIRST_HOST_ATTRIBUTE_VERSION
				 ? read(device, ATTRIBUTE_MAPS_HOST_NUMA)
				 : driver_version >= FIRST_HOST_NUMA_VERSION;
	if (!has_nodes)
		return (struct host_location){0};
	/* A machine without NUMA has the node -1, and must name 0. */
	int node = read(device, ATTRIBUTE_HOST_NUMA_ID);
	return (struct host_location){LOCATION_HOST_NUMA, node > 0 ? node : 0};
}
