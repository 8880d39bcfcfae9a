#include "cli/util/flags.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define HELP_COLUMN 24
#define HELP_WIDTH 79

static const char *
setting_value_name(enum option_type type)
{
	switch (type) {
	case OPTION_FRACTION:
		return "SHARE";
	case OPTION_LIMITS:
	case OPTION_SIZE_OR_AUTO:
	case OPTION_PAGE_SIZE:
		return "SIZE";
	case OPTION_AMOUNT:
		return "AMOUNT";
	case OPTION_WORD:
		return "WORD";
	case OPTION_MILLISECONDS:
		return "MS";
	case OPTION_NAME:
		return "NAME";
	case OPTION_PATH:
		return "PATH";
	case OPTION_SWITCH:
		return "0|1";
	case OPTION_FLAG:
		break;
	}
	return NULL;
}

static void
print_entry(const char *name, const char *value_name, const char *help)
{
	int column = printf("  --%s%s%s ", name, value_name ? " " : "",
			    value_name ? value_name : "");

	while (*help) {
		int length = (int)strcspn(help, " ");
		if (column + 1 + length > HELP_WIDTH) {
			putchar('\n');
			column = 0;
		}
		column +=
			printf("%*s%.*s",
			       column < HELP_COLUMN ? HELP_COLUMN - column : 1,
			       "", length, help);
		help += length + strspn(help + length, " ");
	}
	putchar('\n');
}

static void
print_help(const struct syntax *syntax)
{
	printf("usage: vrampool %s [OPTION...] %s\n\n%s\n\nOptions:\n",
	       syntax->command, syntax->operands, syntax->description);
	for (const struct flag *flag = syntax->flags; flag->name; flag++)
		print_entry(flag->name, flag->value_name, flag->help);
	print_entry("help", NULL, "Print this help.");
	if (!syntax->has_settings)
		return;

	puts("\nPool settings, each of which overrides its variable:");
	for (size_t i = 0; i < option_count; i++) {
		const struct option_spec *spec = &option_table[i];
		char *help =
			cli_format("%s. %s is %s. Default: %s.", spec->help,
				   spec->variable, spec->accepted,
				   option_default_text(spec));
		print_entry(spec->flag, setting_value_name(spec->type), help);
		free(help);
	}
}

enum cli_status
flags_misuse(const struct syntax *syntax, const char *problem)
{
	cli_say("%s; see 'vrampool %s --help'", problem, syntax->command);
	return CLI_USAGE;
}

static enum cli_status
misused_flag(const struct syntax *syntax, const char *word, const char *fault)
{
	char *problem =
		cli_format("%.*s %s", (int)strcspn(word, "="), word, fault);
	enum cli_status status = flags_misuse(syntax, problem);
	free(problem);
	return status;
}

static bool
names_flag(const char *word, const char *name)
{
	size_t length = strlen(name);
	return strncmp(word, "--", 2) == 0 &&
	       strncmp(word + 2, name, length) == 0 &&
	       (word[2 + length] == '\0' || word[2 + length] == '=');
}

/* The flag's value, or NULL. Steps `at` on if that is a word of its own. */
static const char *
take_value(char ***at, bool required)
{
	const char *equals = strchr(**at, '=');
	const char *next = (*at)[1];

	if (equals)
		return equals + 1;
	/* In `--log --limit 1G`, the path was forgotten. */
	if (!required || !next || strncmp(next, "--", 2) == 0)
		return NULL;
	++*at;
	return next;
}

static enum cli_status
apply_setting(const struct option_spec *spec, const char *value)
{
	struct options scratch;
	char error[512];

	options_set_defaults(&scratch);
	if (!options_parse(&scratch, spec, value, error, sizeof(error))) {
		cli_say("--%s: %s", spec->flag, error);
		return CLI_BAD_SETTING;
	}
	cli_set_variable(spec->variable, value);
	return CLI_OK;
}

static enum cli_status
take_flag(const struct syntax *syntax, char ***at)
{
	const char *word = **at;

	for (const struct flag *flag = syntax->flags; flag->name; flag++) {
		if (!names_flag(word, flag->name))
			continue;
		const char *value = take_value(at, flag->value_name != NULL);
		if (flag->value_name && !value)
			return misused_flag(syntax, word, "needs a value");
		if (!flag->value_name && value)
			return misused_flag(syntax, word, "takes no value");
		*flag->value = value ? value : "";
		return CLI_OK;
	}
	for (size_t i = 0; syntax->has_settings && i < option_count; i++) {
		const struct option_spec *spec = &option_table[i];
		if (!names_flag(word, spec->flag))
			continue;
		bool required = spec->type != OPTION_FLAG;
		const char *value = take_value(at, required);
		if (required && !value)
			return misused_flag(syntax, word, "needs a value");
		return apply_setting(spec, value ? value : "1");
	}
	return misused_flag(syntax, word, "is not an option");
}

bool
flags_parse(const struct syntax *syntax, char **arguments,
	    enum cli_status *status)
{
	char **operands = arguments;
	bool flags_ended = false;

	*status = CLI_OK;
	for (char **at = arguments; *at; at++) {
		if (flags_ended || **at != '-' || strcmp(*at, "-") == 0) {
			*operands++ = *at;
			flags_ended |= syntax->stops_at_operand;
		} else if (strcmp(*at, "--") == 0) {
			flags_ended = true;
		} else if (strcmp(*at, "--help") == 0 ||
			   strcmp(*at, "-h") == 0) {
			print_help(syntax);
			return false;
		} else if ((*status = take_flag(syntax, &at)) != CLI_OK) {
			return false;
		}
	}
	*operands = NULL;
	return true;
}
