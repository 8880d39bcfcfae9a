/* The hooks of calls that take memory unseen: the pool makes room for them. */
#include "routes/malloc.h"
#include "intercept/hooks.h"

struct graph_upload_call {
	CUgraphExec graph;
	CUstream stream;
};

static CUresult
run_graph_upload(void *argument)
{
	struct graph_upload_call *call = argument;
	return driver.graph_upload(call->graph, call->stream);
}

DEFINE_HOOK(hook_graph_upload, CUgraphExec graph, CUstream stream)
{
	struct graph_upload_call call = {graph, stream};
	DISPATCH(request_with_room(-1, run_graph_upload, &call),
		 driver.graph_upload(graph, stream));
}

DEFINE_HOOK(hook_graph_upload_ptsz, CUgraphExec graph, CUstream stream)
{
	return hook_graph_upload(graph, hook_own_stream(stream));
}

struct graph_launch_call {
	CUgraphExec graph;
	CUstream stream;
};

static CUresult
run_graph_launch(void *argument)
{
	struct graph_launch_call *call = argument;
	return driver.graph_launch(call->graph, call->stream);
}

DEFINE_HOOK(hook_graph_launch, CUgraphExec graph, CUstream stream)
{
	struct graph_launch_call call = {graph, stream};
	DISPATCH(request_with_room(-1, run_graph_launch, &call),
		 driver.graph_launch(graph, stream));
}

DEFINE_HOOK(hook_graph_launch_ptsz, CUgraphExec graph, CUstream stream)
{
	return hook_graph_launch(graph, hook_own_stream(stream));
}

struct module_load_call {
	CUmodule *module;
	const char *path;
};

static CUresult
run_module_load(void *argument)
{
	struct module_load_call *call = argument;
	return driver.module_load(call->module, call->path);
}

DEFINE_HOOK(hook_module_load, CUmodule *module, const char *path)
{
	struct module_load_call call = {module, path};
	DISPATCH(request_with_room(-1, run_module_load, &call),
		 driver.module_load(module, path));
}

struct module_load_data_call {
	CUmodule *module;
	const void *image;
};

static CUresult
run_module_load_data(void *argument)
{
	struct module_load_data_call *call = argument;
	return driver.module_load_data(call->module, call->image);
}

DEFINE_HOOK(hook_module_load_data, CUmodule *module, const void *image)
{
	struct module_load_data_call call = {module, image};
	DISPATCH(request_with_room(-1, run_module_load_data, &call),
		 driver.module_load_data(module, image));
}

struct module_load_data_ex_call {
	CUmodule *module;
	const void *image;
	unsigned count;
	CUjit_option *options;
	void **values;
};

static CUresult
run_module_load_data_ex(void *argument)
{
	struct module_load_data_ex_call *call = argument;
	return driver.module_load_data_ex(call->module, call->image,
					  call->count, call->options,
					  call->values);
}

DEFINE_HOOK(hook_module_load_data_ex, CUmodule *module, const void *image,
	    unsigned count, CUjit_option *options, void **values)
{
	struct module_load_data_ex_call call = {module, image, count, options,
						values};
	DISPATCH(request_with_room(-1, run_module_load_data_ex, &call),
		 driver.module_load_data_ex(module, image, count, options,
					    values));
}

struct module_load_fat_call {
	CUmodule *module;
	const void *image;
};

static CUresult
run_module_load_fat(void *argument)
{
	struct module_load_fat_call *call = argument;
	return driver.module_load_fat(call->module, call->image);
}

DEFINE_HOOK(hook_module_load_fat, CUmodule *module, const void *image)
{
	struct module_load_fat_call call = {module, image};
	DISPATCH(request_with_room(-1, run_module_load_fat, &call),
		 driver.module_load_fat(module, image));
}
