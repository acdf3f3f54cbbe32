#include "symbols.h"

#include "text.h"

/* Trained models depend on these positions: never reorder or insert. 0 to 2 are for padding, start and end.
 */
static const char built_in[] =
    "_^$ !\"(),.:;?¡¿«»—…“”-'"
    "abcdefghijklmnopqrstuvwxyz"
    "äæçðøħŋœ"
    "ɐɑɒɓɔɕɖɗɘəɚɛɜɝɞɟɠɡɢɣɤɥɦɧɨɩɪɫɬɭɮɯɰɱɲɳɴɵɶɷɸɹɺɻɼɽɾɿʀʁʂʃʄʅʆʇʈʉʊʋʌʍʎʏʐʑʒʓʔʕʖʗʘʙʚʛʜʝʞʟʠʡʢʣʤʥʦʧʨ"
    "βεθχΦᵻᵿⱱǀǁǂǃ"
    "ʰʲʷʼˈˌːˑ˞ˠˤᵝⁿ˥˦˧˨˩↑↓"
    "\u0303\u0306\u0308\u030a\u031a\u031d\u031e\u031f\u0320\u0325\u0327\u0329\u032a\u032f\u0339\u033a\u033b"
    "\u0361"
    /* Tones, and what espeak-ng gives for the few phonemes that it has no IPA for. */
    "0123456789#[`ANSXZ";

static void add_symbol(struct symbols *symbols, struct slice symbol, json_t *ids) {
    json_object_setn_new(symbols->ids, (const char *)symbol.data, symbol.size, ids);
    symbols->longest = larger(symbols->longest, symbol.size);
}

status_t symbols_init(struct symbols *symbols) {
    *symbols = (struct symbols){.ids = json_object(), .table = json_array()};
    for (struct slice rest = slice_of_text(built_in); rest.size;) {
        struct slice symbol = slice_of(rest.data, utf8_decode(rest, &(uint32_t){0}));
        add_symbol(symbols, symbol, json_pack("[i]", (int)json_array_size(symbols->table)));
        if (json_array_append_new(symbols->table, json_stringn((const char *)symbol.data, symbol.size)) != 0)
            return fail_memory();
        rest = slice_after(rest, symbol.size);
    }
    return ST_OK;
}

void symbols_fini(struct symbols *symbols) {
    json_decref(symbols->ids);
    json_decref(symbols->table);
}

json_t *symbols_encode(const struct symbols *symbols, struct slice ipa, json_t *unknown) {
    json_t *ids = json_array();
    while (ipa.size) {
        json_t *found = NULL;
        size_t size = smaller(symbols->longest, ipa.size);
        while (size && !(found = json_object_getn(symbols->ids, (const char *)ipa.data, size)))
            size--;
        uint32_t code_point = 0xfffd;
        if (found) {
            json_array_extend(ids, found);
        } else {
            size = larger(utf8_decode(ipa, &code_point), 1);
            json_array_append_new(unknown, json_integer(code_point));
        }
        ipa = slice_after(ipa, size);
    }
    return ids;
}
