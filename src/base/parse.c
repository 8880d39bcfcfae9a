#include "base/parse.h"

#include <string.h>

/* No number or word that we accept is this long. */
#define VALUE_CAPACITY 128

/* <ctype.h> and strtod() follow the job's locale, so neither is used. */
static bool
is_space(char c)
{
	return c == ' ' || (c >= '\t' && c <= '\r');
}

static bool
is_digit(char c)
{
	return c >= '0' && c <= '9';
}

bool
parse_trim(const char *text, char *out, size_t capacity)
{
	const char *end = text + strlen(text);
	for (;;) {
		while (text < end && is_space(*text))
			text++;
		while (text < end && is_space(end[-1]))
			end--;
		if (end - text < 2 || *text != end[-1] ||
		    (*text != '"' && *text != '\''))
			break;
		text++;
		end--;
	}
	size_t length = (size_t)(end - text);
	if (length >= capacity)
		return false;
	memcpy(out, text, length);
	out[length] = '\0';
	return true;
}

static bool
normalise(const char *text, char value[VALUE_CAPACITY])
{
	if (!parse_trim(text, value, VALUE_CAPACITY))
		return false;
	for (char *c = value; *c; c++)
		if (*c >= 'A' && *c <= 'Z')
			*c = (char)(*c - 'A' + 'a');
	return true;
}

static const char *
read_exponent(const char *text, int *exponent)
{
	const char *c = text + 1;
	bool negative = *c == '-';
	if (*c == '-' || *c == '+')
		c++;
	if (!is_digit(*c))
		return text;
	int value = 0;
	for (; is_digit(*c) && value < 100; c++)
		value = value * 10 + (*c - '0');
	*exponent += negative ? -value : value;
	return c;
}

/* Reads an unsigned decimal. Returns its unit, or NULL if there is none. */
static const char *
read_number(const char *c, long double *number)
{
	long double value = 0;
	int exponent = 0;
	int digits = 0;
	if (*c == '+')
		c++;
	for (; is_digit(*c); c++, digits++)
		value = value * 10 + (*c - '0');
	if (*c == '.' || *c == ',') {
		/* "1,024" is a thousand to some and one to others. */
		bool ambiguous = *c == ',' && value >= 1;
		for (c++; is_digit(*c); c++, digits++, exponent--)
			value = value * 10 + (*c - '0');
		if (ambiguous && exponent == -3)
			return NULL;
	}
	if (digits == 0)
		return NULL;
	if (*c == 'e')
		c = read_exponent(c, &exponent);

	long double scale = 1;
	for (int i = exponent < 0 ? -exponent : exponent; i > 0; i--)
		scale *= 10;
	*number = exponent < 0 ? value / scale : value * scale;
	while (is_space(*c))
		c++;
	return c;
}

bool
parse_bytes(const char *text, uint64_t *bytes)
{
	static const char prefixes[] = "kmgt";
	char value[VALUE_CAPACITY];
	long double number;
	const char *unit =
		normalise(text, value) ? read_number(value, &number) : NULL;
	if (!unit)
		return false;

	const char *prefix = *unit ? strchr(prefixes, *unit) : NULL;
	if (prefix) {
		number *= (long double)(1ull << 10 * (prefix - prefixes + 1));
		unit += unit[1] == 'i' ? 2 : 1;
	}
	if (*unit && strcmp(unit, "b") != 0 && strcmp(unit, "bytes") != 0)
		return false;
	if (number >= 0x1p63L)
		return false;
	/* A bare "0.5" is a share given in the wrong place, not half a byte. */
	if (!prefix && number != (long double)(uint64_t)number)
		return false;
	*bytes = (uint64_t)number;
	return true;
}

bool
parse_fraction(const char *text, double *fraction)
{
	char value[VALUE_CAPACITY];
	long double number;
	const char *unit =
		normalise(text, value) ? read_number(value, &number) : NULL;
	if (!unit)
		return false;
	if (*unit == '%') {
		number /= 100;
		unit++;
	}
	if (*unit || number > 1)
		return false;
	*fraction = (double)number;
	return true;
}

bool
parse_milliseconds(const char *text, int64_t *milliseconds)
{
	char value[VALUE_CAPACITY];
	if (!normalise(text, value))
		return false;
	if (strcmp(value, "-1") == 0) {
		*milliseconds = -1;
		return true;
	}

	long double number;
	const char *unit = read_number(value, &number);
	if (!unit)
		return false;
	bool seconds = strcmp(unit, "s") == 0;
	if (!seconds && *unit && strcmp(unit, "ms") != 0)
		return false;
	if (seconds)
		number = number * 1000 + 0.5L;
	if (number > 1e12L ||
	    (!seconds && number != (long double)(int64_t)number))
		return false;
	*milliseconds = (int64_t)number;
	return true;
}

bool
parse_word(const char *text, const char *const *words, int *index)
{
	char value[VALUE_CAPACITY];
	if (!normalise(text, value))
		return false;
	for (char *c = value; *c; c++)
		if (*c == '-')
			*c = '_';
	for (int i = 0; words[i]; i++) {
		if (strcmp(value, words[i]) == 0) {
			*index = i;
			return true;
		}
	}
	return false;
}

bool
parse_flag(const char *text, bool *flag)
{
	static const char *const words[] = {"0",   "1",   "false", "true", "no",
					    "yes", "off", "on",    NULL};
	int index;
	if (!parse_word(text, words, &index))
		return false;
	*flag = index % 2 == 1;
	return true;
}
