/* The syntax of setting values. Letter case and surrounding blanks never matter, nor the locale. */
#include <stdio.h>
#include <string.h>

#include "runtime/interface_list.h"
#include "runtime/settings.h"

struct span {
    const char *text;
    size_t length;
};

struct unit {
    const char *spellings;
    uint64_t factor;
};

static const struct unit size_units[] = {
    {",b", 1},
    {"k,kb,ki,kib", UINT64_C(1) << 10},
    {"m,mb,mi,mib", UINT64_C(1) << 20},
    {"g,gb,gi,gib", UINT64_C(1) << 30},
    {"t,tb,ti,tib", UINT64_C(1) << 40},
    {0},
};

static const struct unit time_units[] = {
    {"ns", 1}, {"us", 1000}, {"ms", 1000000}, {",s", 1000000000}, {0},
};

static struct span trimmed(const char *text, size_t length)
{
    while (length && strchr(" \t\r\n", text[0]))
        text++, length--;
    while (length && strchr(" \t\r\n", text[length - 1]))
        length--;
    return (struct span){text, length};
}

static int lower(char letter)
{
    return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
}

/* The position of `word` in a comma-separated list, or -1. */
static int find_word(const char *list, struct span word)
{
    for (int index = 0;; index++) {
        size_t length = strcspn(list, ","), same = 0;
        while (same < length && same < word.length && lower(word.text[same]) == list[same])
            same++;
        if (same == length && same == word.length)
            return index;
        if (!list[length])
            return -1;
        list += length + 1;
    }
}

static bool is_digit(char character)
{
    return character >= '0' && character <= '9';
}

/* A decimal number, with or without a fraction, and then a unit. */
static bool parse_quantity(const char *text, const struct unit *unit, uint64_t *value)
{
    uint64_t digits = 0, divisor = 1;
    bool in_fraction = false;

    text = trimmed(text, strlen(text)).text;
    if (!is_digit(*text))
        return false;
    for (; is_digit(*text) || (*text == '.' && !in_fraction); text++) {
        if (*text == '.') {
            in_fraction = true;
            continue;
        }
        if (digits > UINT64_MAX / 100 || divisor > UINT64_MAX / 100)
            return false;
        digits = digits * 10 + (uint64_t)(*text - '0');
        divisor *= in_fraction ? 10 : 1;
    }
    while (unit->spellings && find_word(unit->spellings, trimmed(text, strlen(text))) < 0)
        unit++;
    if (!unit->spellings || __builtin_mul_overflow(digits, unit->factor, &digits))
        return false;
    *value = digits / divisor;
    return true;
}

static bool parse_bounded(const struct setting *setting, const char *text, uint64_t *value)
{
    const struct unit *units = setting->type == SETTING_TIME ? time_units : size_units;
    uint64_t minimum, maximum;

    return parse_quantity(setting->minimum, units, &minimum) &&
           parse_quantity(setting->maximum, units, &maximum) &&
           parse_quantity(text, units, value) && *value >= minimum && *value <= maximum;
}

static bool parse_set(const char *words, const char *text, uint64_t *value)
{
    for (*value = 0;; text++) {
        size_t length = strcspn(text, ",");
        int index = find_word(words, trimmed(text, length));
        if (index < 0)
            return false;
        *value |= UINT64_C(1) << index;
        text += length;
        if (!*text)
            return true;
    }
}

bool setting_parse(const struct setting *setting, const char *text, uint64_t *value)
{
    struct span word = trimmed(text, strlen(text));
    int index;

    switch (setting->type) {
    case SETTING_COUNT:
        return !strpbrk(text, ".bB") && parse_bounded(setting, text, value);
    case SETTING_SIZE:
    case SETTING_TIME:
        return parse_bounded(setting, text, value);
    case SETTING_SWITCH:
        *value = find_word("on,yes,y,true,1", word) >= 0;
        return *value || find_word("off,no,n,false,0", word) >= 0;
    case SETTING_CHOICE:
        index = find_word(setting->words, word);
        if (index >= 0)
            *value = (uint64_t)index;
        return index >= 0;
    case SETTING_SET:
        return parse_set(setting->words, text, value);
    case SETTING_FILE:
        return strlen(text) < SETTING_TEXT_SIZE;
    case SETTING_INTERFACES:
        return strlen(text) < SETTING_TEXT_SIZE && interface_list_is_valid(text);
    }
    return false;
}

void setting_describe(const struct setting *setting, char *text, size_t size)
{
    switch (setting->type) {
    case SETTING_COUNT:
        snprintf(text, size, "a whole number from %s to %s", setting->minimum, setting->maximum);
        break;
    case SETTING_SIZE:
        snprintf(text, size, "a size from %s to %s", setting->minimum, setting->maximum);
        break;
    case SETTING_TIME:
        snprintf(text, size, "a time from %s to %s, in ns, us, ms or s", setting->minimum,
                 setting->maximum);
        break;
    case SETTING_SWITCH:
        snprintf(text, size, "on or off");
        break;
    case SETTING_CHOICE:
        snprintf(text, size, "one of %s", setting->words);
        break;
    case SETTING_SET:
        snprintf(text, size, "any of %s", setting->words);
        break;
    case SETTING_FILE:
        snprintf(text, size, "a path of up to %d bytes", SETTING_TEXT_SIZE - 1);
        break;
    case SETTING_INTERFACES:
        snprintf(text, size, "interface names and subnets, with commas between");
        break;
    }
}
