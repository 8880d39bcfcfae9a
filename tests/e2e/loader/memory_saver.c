/* A library that has the export by which torch_memory_saver is known. */
__attribute__((visibility("default"))) void tms_pause(const char *tag);

void
tms_pause(const char *tag)
{
	(void)tag;
}
