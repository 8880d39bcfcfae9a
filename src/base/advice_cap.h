/* advice_cap.h: the changes to a job's cap that would let it have more. */
#pragma once

#include "base/advice_shortage.h"

/* For that much of this card. It adds the settings' names to `names`. */
struct advice_settings
advice_cap_settings(const struct advice_shortage *shortage, uint64_t bytes,
		    struct advice_settings *names);

/* For all of a card of that size. */
void advice_cap_add_removal(struct advice_settings *list,
			    const struct advice_shortage *shortage,
			    uint64_t bytes);
