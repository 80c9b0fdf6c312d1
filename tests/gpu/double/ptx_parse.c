/* Reads one entry of PTX text into instructions on slots. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "tests/gpu/double/ptx.h"

enum { MAX_WORD = 256 };

struct parser {
    const char *at;
    char word[MAX_WORD]; /* the current token: a word, one mark, or empty at the end */
    struct kernel *kernel;
    char **names; /* of the slots */
    int count;
};

static bool is_word(char c)
{
    return isalnum((unsigned char)c) || (c && strchr("_$%.-", c));
}

static void skip_space(struct parser *p)
{
    for (;;) {
        p->at += strspn(p->at, " \t\r\n");
        if (strncmp(p->at, "//", 2) == 0 || strncmp(p->at, ".loc\t", 5) == 0)
            p->at += strcspn(p->at, "\n");
        else if (strncmp(p->at, "/*", 2) == 0 && strstr(p->at, "*/"))
            p->at = strstr(p->at, "*/") + 2;
        else
            return;
    }
}

static void advance(struct parser *p)
{
    size_t length = 0;

    skip_space(p);
    while (is_word(p->at[length]) && length < MAX_WORD - 1)
        length++;
    if (!length && *p->at)
        length = 1;
    memcpy(p->word, p->at, length);
    p->word[length] = 0;
    p->at += length;
}

static bool is(const struct parser *p, const char *word)
{
    if (!p->word[0])
        breach("the PTX ends inside a kernel");
    return strcmp(p->word, word) == 0;
}

static bool take(struct parser *p, const char *word)
{
    bool found = is(p, word);

    if (found)
        advance(p);
    return found;
}

static uint64_t constant_in(const char *word)
{
    bool is_float = word[0] == '0' && word[1] && strchr("fFdD", word[1]);

    if (is_float)
        return strtoull(word + 2, NULL, 16);
    return isdigit((unsigned char)word[0]) || word[0] == '-' ? strtoull(word, NULL, 0) : 0;
}

static void *grow(void *array, int count, size_t each)
{
    void *grown = realloc(array, (size_t)(count + 1) * each);

    if (!grown)
        breach("out of host memory");
    return grown;
}

static int slot_named(struct parser *p, const char *name)
{
    struct kernel *kernel = p->kernel;

    if (strcmp(name, "%clock64") == 0)
        return CLOCK;
    for (int slot = 0; slot < p->count; slot++)
        if (strcmp(p->names[slot], name) == 0)
            return slot;
    p->names = grow(p->names, p->count, sizeof *p->names);
    kernel->slots = grow(kernel->slots, p->count, sizeof *kernel->slots);
    p->names[p->count] = strdup(name);
    kernel->slots[p->count] = constant_in(name);
    return p->count++;
}

static int take_slot(struct parser *p)
{
    if (!is_word(p->word[0]))
        breach("the double cannot read '%s' before '%.30s' in PTX", p->word, p->at);

    int slot = slot_named(p, p->word);
    advance(p);
    return slot;
}

static bool read_type(const char *word, struct type *type)
{
    if (strcmp(word, "pred") == 0)
        *type = (struct type){'u', 1};
    else if (word[0] && strchr("busf", word[0]) && isdigit((unsigned char)word[1]))
        *type = (struct type){(char)(word[0] == 'b' ? 'u' : word[0]),
                              (unsigned char)strtoul(word + 1, NULL, 10)};
    else
        return false;
    if (type->bits > 64 || (type->class == 'f' && type->bits < 32))
        breach("the double lacks the PTX type %s", word);
    return true;
}

/* A parameter or a local variable, after its first word. Returns its size. */
static size_t take_variable(struct parser *p)
{
    struct kernel *kernel = p->kernel;
    struct type type = {0};
    size_t alignment = 0;

    /* An alignment after the type is that of what a pointer points to. */
    for (; p->word[0] == '.' || isdigit((unsigned char)p->word[0]); advance(p))
        if (p->word[0] == '.')
            read_type(p->word + 1, &type);
        else if (!type.bits)
            alignment = constant_in(p->word);
    if (type.bits < 8)
        breach("the PTX variable %s has no type", p->word);

    size_t size = type.bits / 8;
    int slot = take_slot(p);
    alignment = alignment ? alignment : size;
    if (take(p, "[")) {
        size *= constant_in(p->word);
        advance(p);
        take(p, "]");
    }
    kernel->own_bytes = (kernel->own_bytes + alignment - 1) / alignment * alignment;
    kernel->slots[slot] = OWN_BASE + kernel->own_bytes;
    kernel->own_bytes += size;
    if (kernel->own_bytes > OWN_BYTES)
        breach("a kernel has too many parameters and local variables for the double");
    return size;
}

static int index_in(const char *word, const char *const *words)
{
    for (int i = 0; words[i]; i++)
        if (strcmp(words[i], word) == 0)
            return i;
    return -1;
}

#define AS_NAME(name) #name,
static const char *const operations[] = {OPERATIONS(AS_NAME) NULL};

static void read_modifier(const char *word, struct instruction *in)
{
    /* Each comparison is at the index that is its set of outcomes. */
    static const char *const comparisons[] = {"",    "lt",  "eq",  "le",  "gt",  "ne",
                                              "ge",  "num", "nan", "ltu", "equ", "leu",
                                              "gtu", "neu", "geu", NULL};
    static const char *const unsigned_ones[] = {"", "lo", "", "ls", "hi", "", "hs", NULL};
    static const char *const harmless[] = {
        "global",   "param",   "local",   "to",      "lo",  "rn",      "nc",  "uni",
        "v2",       "v4",      "approx",  "full",    "ftz", "sys",     "gpu", "gl",
        "volatile", "relaxed", "acquire", "release", "sc",  "acq_rel", NULL};
    bool compares = in->operation == OP_setp;

    if (read_type(word, in->type.bits ? &in->source : &in->type))
        return;
    if (compares && index_in(word, comparisons) > 0)
        in->outcomes = (unsigned)index_in(word, comparisons);
    else if (compares && index_in(word, unsigned_ones) > 0)
        in->outcomes = (unsigned)index_in(word, unsigned_ones);
    else if (in->operation >= OP_atom && index_in(word, operations) >= OP_add)
        in->combination = (enum operation)index_in(word, operations);
    else if (strcmp(word, "hi") == 0)
        in->high = true;
    else if (strcmp(word, "wide") == 0)
        in->wide = true;
    else if (strlen(word) == 3 && word[0] == 'r' && word[2] == 'i')
        in->rounding = word[1];
    else if (index_in(word, harmless) < 0)
        breach("the double lacks PTX's %s.%s", operations[in->operation], word);
}

static void take_opcode(struct parser *p, struct instruction *in)
{
    char *rest = p->word;
    int operation = index_in(strsep(&rest, "."), operations);

    if (operation < 0)
        breach("the double lacks the PTX instruction %s", p->word);
    in->operation = (enum operation)operation;
    while (rest)
        read_modifier(strsep(&rest, "."), in);
    advance(p);
}

static void take_operands(struct parser *p, struct instruction *in)
{
    while (!take(p, ";")) {
        if (take(p, "{")) {
            in->vector = in->count;
        } else if (take(p, "}")) {
            in->lanes = in->count - in->vector;
        } else if (take(p, "[")) {
            in->base = take_slot(p);
            if (take(p, "+")) {
                int offset = take_slot(p);
                in->offset = (int64_t)p->kernel->slots[offset];
            }
            take(p, "]");
        } else if (!take(p, ",")) {
            if (in->count == MAX_OPERANDS)
                breach("a PTX instruction has too many operands");
            in->operands[in->count++] = take_slot(p);
        }
    }
}

static void take_instruction(struct parser *p)
{
    struct kernel *kernel = p->kernel;
    struct instruction in = {.guard = ALWAYS};

    if (take(p, "@")) {
        in.negated = take(p, "!");
        in.guard = take_slot(p);
    }
    take_opcode(p, &in);
    take_operands(p, &in);
    kernel->code = grow(kernel->code, kernel->length, sizeof in);
    kernel->code[kernel->length++] = in;
}

static void take_statement(struct parser *p)
{
    skip_space(p);
    if (*p->at == ':') {
        int label = take_slot(p);
        p->kernel->slots[label] = (uint64_t)p->kernel->length;
        take(p, ":");
    } else if (take(p, ".local")) {
        take_variable(p);
        take(p, ";");
    } else if (is(p, ".reg") || is(p, ".pragma")) {
        while (!take(p, ";"))
            advance(p);
    } else if (p->word[0] == '.') {
        breach("the double lacks PTX's %s", p->word);
    } else {
        take_instruction(p);
    }
}

static void take_parameters(struct parser *p)
{
    struct kernel *kernel = p->kernel;

    while (!is(p, "{")) {
        if (!take(p, ".param")) {
            advance(p);
            continue;
        }
        if (kernel->parameter_count == MAX_PARAMETERS)
            breach("a kernel has too many parameters for the double");

        size_t size = take_variable(p);
        kernel->parameters[kernel->parameter_count].offset = kernel->own_bytes - size;
        kernel->parameters[kernel->parameter_count++].size = size;
    }
}

static void take_body(struct parser *p)
{
    int depth = 0;

    do {
        if (take(p, "{"))
            depth++;
        else if (take(p, "}"))
            depth--;
        else
            take_statement(p);
    } while (depth);
}

static bool find_entry(struct parser *p, const char *name)
{
    for (advance(p); p->word[0];)
        if (!take(p, ".entry"))
            advance(p);
        else if (take(p, name))
            return true;
    return false;
}

bool ptx_parse(const char *text, const char *name, struct kernel *kernel)
{
    static const char *const first_slots[FIRST_FREE_SLOT] = {
        "%tid.x",   "%tid.y",   "%tid.z",    "%ntid.x",   "%ntid.y",   "%ntid.z",      "%ctaid.x",
        "%ctaid.y", "%ctaid.z", "%nctaid.x", "%nctaid.y", "%nctaid.z", "%globaltimer", "1"};
    struct parser p = {.at = text, .kernel = kernel};

    if (!find_entry(&p, name))
        return false;
    *kernel = (struct kernel){0};
    for (int slot = 0; slot < FIRST_FREE_SLOT; slot++)
        slot_named(&p, first_slots[slot]);
    take_parameters(&p);
    take_body(&p);
    kernel->slot_count = p.count;
    for (int slot = 0; slot < p.count; slot++)
        free(p.names[slot]);
    free(p.names);
    return true;
}
