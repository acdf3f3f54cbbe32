/* The worker behind --ipa, for text that is phonemes already. The command runs itself with this flag. */
#pragma once

#define IPA_WORKER_FLAG "--ipa-worker"

/* `words` ends with NULL. They are the options for symbols, each followed by its value. */
int ipa_worker_main(char *const *words);
