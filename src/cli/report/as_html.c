/* as_html.c: the report as one page, which draws itself from its own data. */
#include <stdlib.h>

#include "cli/report/formats.h"
#include "cli/report/page_parts.h"

/* JSON has '<' only inside strings, where it could end the script element. */
static void
write_data(const char *json, FILE *out)
{
	for (; *json; json++) {
		if (*json == '<')
			fputs("\\u003c", out);
		else
			fputc(*json, out);
	}
}

void
report_write_html(const struct report *report, FILE *out)
{
	char *json = report_json(report, true);

	fputs("<!doctype html>\n"
	      "<html lang=\"en\">\n"
	      "<meta charset=\"utf-8\">\n"
	      "<meta name=\"viewport\" content=\"width=device-width\">\n"
	      "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'\">\n"
	      "<title>vrampool report</title>\n",
	      out);
	fprintf(out, "<style>\n%s</style>\n", (const char *)page_css);
	fputs("<main><noscript>This page draws its charts with JavaScript.</noscript></main>\n"
	      "<script id=\"data\" type=\"application/json\">",
	      out);
	write_data(json, out);
	fprintf(out, "</script>\n<script>\n%s%s</script>\n</html>\n",
		(const char *)charts_js, (const char *)page_js);
	free(json);
}
