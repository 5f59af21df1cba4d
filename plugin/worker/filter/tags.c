// SPDX-License-Identifier: GPL-2.0-only
#include "worker/filter/tags.h"

#include <ctype.h>

#include "worker/filter/bytes.h"

#define MAX_GROUP_NAME 32

#define HEX "[0-9a-fA-F]"
#define OCTET "[0-9]{1,3}"
#define HEXTET HEX "{1,4}"

/* Part of an address is often another host's address, and after `.*` the shortest tail would match.
 * So no tag begins or ends inside one. A word before a colon is a hextet only if all of it is. */
#define IP4_START "(?<![0-9]|[0-9]\\.|" HEX "::)"
#define IP4_END "(?![0-9])"
#define IP6_START                                                                                  \
    "(?<![0-9a-zA-Z]|::|\\b" HEX ":|\\b" HEX "{2}:|\\b" HEX "{3}:|\\b" HEX "{4}:|_" HEX "{4}:)"    \
    "(?!:[^:])"
#define IP6_END "(?!" HEX "|\\.[0-9]+\\.[0-9])"
#define ID_START "(?!(?<=[0-9]|[0-9]\\.)[0-9]+\\.[0-9])"

/* These bytes stand for IP4_START and IP6_START in the patterns, since not every tag needs them. */
#define GUARD4 "\004"
#define GUARD6 "\006"

/* They capture as many groups as fail2ban's do, so that \1 and the like keep their meaning. */
#define IP4 "(?:::f{4,6}:)?" GUARD4 "(?<ip4>" OCTET "\\." OCTET "\\." OCTET "\\." OCTET IP4_END ")"
#define IP6 "(?<ip6>" GUARD6 "(?:" HEXTET "::?|:){1,7}(?:" HEXTET "|(?<=:):)" IP6_END ")"
#define DNS "(?<dns>" GUARD4 GUARD6 "[-.^\\w]*\\w)"
#define CIDR "(?<cidr>(?<![0-9])[0-9]++)"
#define ADDR "\\[?(?:" IP4 "|" IP6 ")\\]?"
#define SUBNET "\\[?(?:" IP4 "|" IP6 ")(?:/" CIDR ")?\\]?"

static const struct {
    const char *tag, *pattern;
} fixed_tags[] = {
    {"<HOST>", "(?:" ADDR "|" DNS ")"},
    {"<ADDR>", ADDR},
    {"<F-ADDR/>", ADDR},
    {"<IP4>", IP4},
    {"<F-IP4/>", IP4},
    {"<IP6>", IP6},
    {"<F-IP6/>", IP6},
    {"<DNS>", DNS},
    {"<F-DNS/>", DNS},
    {"<CIDR>", CIDR},
    {"<F-CIDR/>", CIDR},
    {"<SUBNET>", SUBNET},
    {"<F-SUBNET/>", SUBNET},
    {"<F-ID/>", "(?<fid>" ID_START "\\S+)"},
    {"<F-PORT/>", "(?<fport>\\w+)"},
    {"<SKIPLINES>", "\\n(?<skiplines>(?:.*\\n)*?)"},
};

static const char *const role_names[WEIR_ROLES] = {
    [WEIR_ROLE_DNS] = "dns",          [WEIR_ROLE_IP6] = "ip6",
    [WEIR_ROLE_IP4] = "ip4",          [WEIR_ROLE_CIDR] = "cidr",
    [WEIR_ROLE_ID] = "fid",           [WEIR_ROLE_USER] = "user",
    [WEIR_ROLE_CONTENT] = "content",  [WEIR_ROLE_CONNECTION] = "mlfid",
    [WEIR_ROLE_NOFAIL] = "nofail",    [WEIR_ROLE_FORGET] = "mlfforget",
    [WEIR_ROLE_GAINED] = "mlfgained", [WEIR_ROLE_SKIPPED] = "skiplines",
};

/* The length of what ends at `at`, if that is literal text or a number that an address may hold. */
static size_t address_piece_before(const char *text, const char *at, bool numbers)
{
    static const char *const pieces[] = {"\\.", "\\d+", "[0-9]+"};

    for (size_t i = 0; i < (numbers ? WEIR_COUNT(pieces) : 1); i++) {
        size_t length = strlen(pieces[i]);

        if ((size_t)(at - text) >= length && weir_after(at - length, pieces[i]))
            return length;
    }
    return at > text && (isxdigit((unsigned char)at[-1]) || at[-1] == ':');
}

/* Whether the expression pins the tag's start, so that a guard could only lose failures: after
 * `::`, which an address has but once, or after pieces that follow a literal that no address has.
 */
static bool start_is_pinned(const char *text, const char *tag)
{
    const char *at = tag, *word;

    if (tag - text >= 3 && weir_after(tag - 2, "::") && tag[-3] != '?')
        return true;
    for (size_t length; (length = address_piece_before(text, at, at < tag));)
        at -= length;
    if (at == tag || at == text)
        return false;
    for (word = at; word > text && isalpha((unsigned char)word[-1]);)
        word--;
    /* Letters after these are an escape or flags. */
    if (word < at)
        return word == text || !strchr("\\?-", word[-1]);
    return at[-1] == '^' || strchr(" %=,/", at[-1]);
}

static void put_pattern(FILE *out, const char *pattern, bool guarded)
{
    for (; *pattern; pattern++) {
        if (*pattern != *GUARD4 && *pattern != *GUARD6)
            fputc(*pattern, out);
        else if (guarded)
            fputs(*pattern == *GUARD4 ? IP4_START : IP6_START, out);
    }
}

/* These write the tag's pattern and return what follows the tag, or NULL if none is there. */

static const char *expand_fixed(FILE *out, const char *at, bool host_names, bool guarded)
{
    const char *rest;

    if (!host_names && (rest = weir_after(at, "<HOST>"))) {
        put_pattern(out, ADDR, guarded);
        return rest;
    }
    for (size_t i = 0; i < WEIR_COUNT(fixed_tags); i++) {
        if ((rest = weir_after(at, fixed_tags[i].tag))) {
            put_pattern(out, fixed_tags[i].pattern, guarded);
            return rest;
        }
    }
    return NULL;
}

static void open_group(FILE *out, const char *name, size_t length)
{
    if (length > MAX_GROUP_NAME) {
        fputc('(', out);
        return;
    }
    if (weir_after(name, "ID>"))
        fputs(ID_START, out);
    else if (weir_after(name, "IP4>"))
        fputs(IP4_START, out);
    else if (weir_after(name, "IP6>"))
        fputs(IP6_START, out);
    fputs(weir_after(name, "ID>") || weir_after(name, "PORT>") ? "(?<f" : "(?<", out);
    for (size_t i = 0; i < length; i++)
        fputc(name[i] == '-' ? '_' : tolower(name[i]), out);
    fputc('>', out);
}

static const char *expand_pair(FILE *out, const char *at)
{
    const char *closing = weir_after(at, "</F-");
    const char *name = closing ? closing : weir_after(at, "<F-");
    size_t length = name ? strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-") : 0;

    if (length == 0 || name[length] != '>')
        return NULL;
    if (closing)
        fputc(')', out);
    else
        open_group(out, name, length);
    return name + length + 1;
}

char *weir_tags_expand(const char *text, bool host_names)
{
    char *pattern;
    size_t size;
    FILE *out = open_memstream(&pattern, &size);
    const char *start = text, *rest;

    if (!out)
        return NULL;
    while (*text) {
        if (*text == '<' &&
            ((rest = expand_fixed(out, text, host_names, !start_is_pinned(start, text))) ||
             (rest = expand_pair(out, text))))
            text = rest;
        else
            fputc(*text++, out);
    }
    return weir_finish_text(out, &pattern);
}

static void bind(struct weir_tagged *tagged, enum weir_role role, unsigned group, bool alternative)
{
    if (tagged->binding_count < WEIR_COUNT(tagged->bindings))
        tagged->bindings[tagged->binding_count++] = (struct weir_binding){role, group, alternative};
}

static void bind_own(void *context, const char *name, unsigned group)
{
    struct weir_tagged *tagged = context;

    for (enum weir_role role = 0; role < WEIR_ROLES; role++) {
        if (strcmp(name, role_names[role]) == 0) {
            bind(tagged, role, group, false);
            tagged->roles |= 1U << role;
        }
    }
}

/* alt_user, alt_user_2 and so on. */
static void bind_alternative(void *context, const char *name, unsigned group)
{
    name = weir_after(name, "alt_");
    for (enum weir_role role = 0; name && role < WEIR_ROLES; role++) {
        const char *rest = weir_after(name, role == WEIR_ROLE_ID ? "id" : role_names[role]);

        if (rest && (!*rest || (*rest == '_' && weir_is_digit(rest[1]))))
            bind(context, role, group, true);
    }
}

void weir_tags_bind(struct weir_tagged *tagged)
{
    weir_expression_names(&tagged->expression, bind_own, tagged);
    weir_expression_names(&tagged->expression, bind_alternative, tagged);
}

void weir_tags_capture(const struct weir_tagged *tagged, const struct weir_searcher *searcher,
                       const struct weir_subject *subject, struct weir_captures *captures)
{
    uint32_t filled = 0;

    for (size_t i = 0; i < tagged->binding_count; i++) {
        const struct weir_binding *binding = &tagged->bindings[i];
        struct weir_filter_text text = weir_group(searcher, subject, binding->group);
        uint32_t bit = 1U << binding->role;

        if (filled & bit || (binding->alternative && text.length == 0))
            continue;
        captures->of[binding->role] = text;
        filled |= text.length ? bit : 0;
    }
}
