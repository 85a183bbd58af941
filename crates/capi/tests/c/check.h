/* Assertions that name their line, and the library's last message. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <fairwire.h>

#define CHECK(condition)                                                                \
	do {                                                                            \
		if (!(condition)) {                                                     \
			fprintf(stderr, "%s:%d: %s is false. Last error: %s\n", __FILE__, \
				__LINE__, #condition, fairwire_last_error());           \
			exit(1);                                                        \
		}                                                                       \
	} while (0)

/* The call fails with FAIRWIRE_ERROR_<code>, and a message that holds `text`. */
#define FAILS(call, code, text) \
	CHECK((call) == FAIRWIRE_ERROR_##code && strstr(fairwire_last_error(), text))

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
