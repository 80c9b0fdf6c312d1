/* Any text as the value of any setting is accepted, or refused in words that name the setting. */
#include "runtime/settings.h"

#include <errno.h>

#include "leat.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct input input = {data, size};
    size_t count = 0;

    while (setting_table[count].name)
        count++;
    INSIST(count);

    const struct setting *setting = &setting_table[take_byte(&input) % count];
    char *text = take_text(&input), *override;
    uint64_t value, bound;
    bool accepted = setting_parse(setting, text, &value);
    if (accepted && setting->minimum)
        INSIST(setting_parse(setting, setting->minimum, &bound) && value >= bound);
    if (accepted && setting->maximum)
        INSIST(setting_parse(setting, setting->maximum, &bound) && value <= bound);

    struct settings settings;
    INSIST(asprintf(&override, "%s=%s", setting->name, text) > 0);
    int status = settings_load(&settings, (const char *[]){override, NULL});
    INSIST(status == 0 || (status == -EINVAL && strstr(leat_last_error(), setting->name)));
    INSIST(accepted || status < 0 || !*text);
    free(override);
    free(text);
    return 0;
}
