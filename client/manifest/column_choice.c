#include "column_choice.h"

enum { RIVAL_SAMPLE_ROWS = 50 };

static size_t find_name(const struct slice *names, size_t count, struct slice name) {
    for (size_t i = 0; i < count; i++)
        if (slice_equal(names[i], name))
            return i;
    for (size_t i = 0; i < count; i++)
        if (names[i].size && cell_same_name(names[i], name))
            return i;
    return NO_COLUMN;
}

static const char *add_item(struct column_choice *choice, struct slice item) {
    const uint8_t *equals = memchr(item.data, '=', item.size);
    if (!equals) {
        item = slice_is(item, "_") ? NO_SLICE : item;
        if (choice->listed_count == MAX_COLUMNS)
            return "has more than 256 columns";
        if (item.size && find_name(choice->listed, choice->listed_count, item) != NO_COLUMN)
            return "has a name twice";
        choice->listed[choice->listed_count++] = item;
        return NULL;
    }
    struct slice role = slice_of(item.data, (size_t)(equals - item.data));
    bool is_key = cell_same_name(role, slice_of_text("key"));
    if (!is_key && !cell_same_name(role, slice_of_text("text")))
        return "can assign only key and text";
    struct slice *name = &choice->named[is_key ? ROLE_KEY : ROLE_TEXT];
    if (name->size)
        return "has a name twice";
    *name = cell_trim(slice_after(item, role.size + 1));
    return name->size ? NULL : "lacks a name after =";
}

static const char *parse_items(struct column_choice *choice, const char *option) {
    if (!utf8_valid(slice_of_text(option)))
        return "is not UTF-8";
    for (bool more = true; more; option++) {
        size_t size = strcspn(option, ",|");
        const char *fault = add_item(choice, cell_trim(slice_of(option, size)));
        if (fault)
            return fault;
        option += size;
        more = *option != '\0';
    }
    if (column_choice_is_named(choice))
        return choice->listed_count ? "mixes a list with assignments" : NULL;
    struct column_roles roles = column_choice_listed_roles(choice);
    return roles.key == NO_COLUMN ? "has no key" : column_choice_is_met(choice, roles) ? NULL : "has no text";
}

status_t column_choice_parse(struct column_choice *choice, const char *option) {
    const char *fault = parse_items(choice, option);
    if (!fault)
        return ST_OK;
    return fail(ST_BAD_ARGUMENT,
                "--columns %s %s; list the columns, as in key,speaker,text, or pick from a header, as in "
                "key=path,text=sentence",
                QUOTE_TEXT(option), fault);
}

void column_choice_list(struct column_choice *choice, const char *columns) {
    choice->listed_count = 0;
    for (size_t size; (size = strcspn(columns, ",")); columns += size + (columns[size] == ','))
        choice->listed[choice->listed_count++] = slice_of(columns, size);
}

struct formatted column_listing(size_t width, size_t key, size_t text) {
    SCOPED_BUFFER names = {0};
    for (size_t i = 0; i < width; i++)
        buffer_printf(&names, "%s%s", i ? "," : "", i == key ? "key" : i == text ? "text" : "_");
    return text_format("%s", buffer_text(&names));
}

bool column_choice_is_named(const struct column_choice *choice) {
    return choice->named[ROLE_KEY].size || choice->named[ROLE_TEXT].size;
}

static size_t or_in_key(const struct column_choice *choice, size_t key, const struct slice *names,
                        size_t count) {
    return key == NO_COLUMN && choice->in_key.size ? find_name(names, count, choice->in_key) : key;
}

struct column_roles column_choice_listed_roles(const struct column_choice *choice) {
    const struct slice *names = choice->listed;
    size_t count = choice->listed_count;
    return (struct column_roles){
        or_in_key(choice, find_name(names, count, slice_of_text("key")), names, count),
        find_name(names, count, slice_of_text("text")), NO_COLUMN};
}

static size_t find_role(const struct column_choice *choice, enum column_role role, const struct slice *names,
                        size_t count) {
    if (choice->named[role].size)
        return find_name(names, count, choice->named[role]);
    size_t best = NO_COLUMN;
    size_t best_rank = 0;
    for (size_t i = 0; i < count; i++) {
        size_t rank = cell_name_rank(names[i], role);
        if (rank > best_rank) {
            best = i;
            best_rank = rank;
        }
    }
    return best;
}

struct column_roles column_choice_find(const struct column_choice *choice, const struct slice *names,
                                       size_t count) {
    size_t key = or_in_key(choice, find_role(choice, ROLE_KEY, names, count), names, count);
    size_t text = find_role(choice, ROLE_TEXT, names, count);
    if (choice->named[ROLE_TEXT].size)
        return (struct column_roles){key, text, NO_COLUMN};
    size_t phones = choice->wants_phones ? find_role(choice, ROLE_PHONES, names, count) : NO_COLUMN;
    if (phones != NO_COLUMN)
        return (struct column_roles){key, phones, NO_COLUMN};
    size_t normalised = find_role(choice, ROLE_NORMALISED, names, count);
    return normalised == NO_COLUMN ? (struct column_roles){key, text, NO_COLUMN}
                                   : (struct column_roles){key, normalised, text};
}

static bool is_second_text(struct slice name, struct slice cell, struct slice text) {
    return cell_name_rank(name, ROLE_TEXT) && !cell_same_name(name, slice_of_text("raw_text")) &&
           !cell_is_number_list(cell) && !(cell_is_identifier(cell) && cell_is_ascii(cell)) &&
           !cells_are_alike(text, cell);
}

bool rival_vote_add(struct rival_vote *vote, const struct column_choice *choice, const struct slice *names,
                    const struct slice *cells, size_t count) {
    if (vote->rows == RIVAL_SAMPLE_ROWS || choice->listed_count)
        return false;
    vote->rows++;
    struct column_roles roles = column_choice_find(choice, names, count);
    if (choice->named[ROLE_TEXT].size || roles.text == NO_COLUMN ||
        !cell_name_rank(names[roles.text], ROLE_TEXT))
        return true;
    for (size_t i = 0; i < count; i++) {
        if (i == roles.text || i == roles.key || !is_second_text(names[i], cells[i], cells[roles.text]))
            continue;
        if (vote->rivals++ == 0) {
            vote->text = text_quote(names[roles.text]);
            vote->rival = text_quote(names[i]);
        }
        break;
    }
    return true;
}

status_t rival_vote_check(const struct rival_vote *vote) {
    if (vote->rivals * 2 <= vote->rows)
        return ST_OK;
    return fail(ST_BAD_VALUE, "both %s and %s could be the text; pass --columns text=NAME with one of them",
                vote->text.text, vote->rival.text);
}

bool column_choice_is_met(const struct column_choice *choice, struct column_roles roles) {
    return roles.key != NO_COLUMN &&
           (roles.text != NO_COLUMN || (choice->text_optional && !choice->named[ROLE_TEXT].size));
}

status_t column_choice_fail(const struct column_choice *choice, const char *place, const struct slice *names,
                            size_t count) {
    SCOPED_BUFFER list = {0};
    for (size_t i = 0; i < count; i++) {
        buffer_append_text(&list, i ? ", " : "");
        buffer_append(&list, names[i].data, names[i].size);
    }
    struct quoted shown = text_quote(buffer_slice(&list));
    enum column_role role = column_choice_find(choice, names, count).key == NO_COLUMN ? ROLE_KEY : ROLE_TEXT;
    if (choice->named[role].size)
        return fail(ST_BAD_VALUE, "--columns asks for %s, but %s has %s", QUOTE(choice->named[role]), place,
                    shown.text);
    return fail(ST_BAD_VALUE, "cannot tell which is the %s: %s has %s; pass --columns key=NAME,text=NAME",
                role == ROLE_KEY ? "key" : "text", place, shown.text);
}

static bool repeats_list(const struct column_choice *choice, const struct split_row *row) {
    for (size_t i = 0; i < choice->listed_count && i < row->used; i++)
        if (choice->listed[i].size && !cell_same_name(choice->listed[i], row->cells[i]))
            return false;
    return choice->listed_count && row->used == choice->listed_count;
}

bool column_choice_is_header(const struct column_choice *choice, const struct split_row *row) {
    struct column_roles roles = column_choice_find(choice, row->cells, row->used);
    if (repeats_list(choice, row) || (roles.key != NO_COLUMN && roles.text != NO_COLUMN))
        return true;
    return choice->named[ROLE_KEY].size && column_choice_is_met(choice, roles);
}
