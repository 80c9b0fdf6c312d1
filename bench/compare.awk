# Prints the median of each row for every program, with the best peer and Leat's ratio to it.
# It reads files called PROGRAM.ROUND.json, laid out as report.c writes them: one row to a line.
# `programs` names the columns, Leat's first.

BEGIN {
    columns = split(programs, program, " ")
    leat = program[1]
}

function field(name, text) {
    match($0, "\"" name "\": (\"[^\"]*\"|[^,}]*)")
    text = substr($0, RSTART + length(name) + 4, RLENGTH - length(name) - 4)
    gsub(/"/, "", text)
    return text
}

/"library":/ {
    source = FILENAME
    gsub(/^.*\/|\.[0-9]+\.json$/, "", source)
    version[source] = field("library") " " field("version")
}

/"test":/ {
    key = source SUBSEP field("test") SUBSEP field("size") SUBSEP field("memory")
    if (source == leat && !(key in count)) {
        row_key[++rows] = key
        row_unit[rows] = field("unit")
    }
    insert(key, field("value") + 0)
}

# Keeps samples[key, 1..count[key]] in order.
function insert(key, value, i) {
    for (i = ++count[key]; i > 1 && samples[key, i - 1] > value; i--)
        samples[key, i] = samples[key, i - 1]
    samples[key, i] = value
}

function median(key, n) {
    n = count[key]
    return (samples[key, int((n + 1) / 2)] + samples[key, int(n / 2) + 1]) / 2
}

# How many times faster a is than b.
function speedup(a, b, unit) {
    return unit == "us" ? b / a : a / b
}

# Any program may use malloc memory in place of its pool, but not the other way round.
function peer_figure(peer, test, size, memory, unit, heap, pool) {
    sub(/-.*/, "", test)
    heap = median(peer SUBSEP test SUBSEP size SUBSEP "malloc")
    if (memory == "malloc")
        return heap
    pool = median(peer SUBSEP test SUBSEP size SUBSEP "pool")
    return speedup(heap, pool, unit) > 1 ? heap : pool
}

function size_text(size, names, i) {
    split("B KiB MiB GiB", names, " ")
    for (i = 1; size % 1024 == 0; i++)
        size /= 1024
    return size " " names[i]
}

function figure_text(value) {
    return sprintf(value >= 100 ? "%.0f" : "%#.3g", value)
}

function print_heading(i) {
    for (i = 1; i <= columns; i++)
        printf "%-9s %s\n", program[i], version[program[i]]
    printf "\n%-17s %8s  %-6s %-4s", "test", "size", "memory", "unit"
    for (i = 1; i <= columns; i++)
        printf " %9s", program[i]
    print (columns > 1 ? "  best peer  ratio" : "")
}

function print_row(key, unit, part, own, i, figure, best, best_peer) {
    split(key, part, SUBSEP)
    own = median(key)
    printf "%-17s %8s  %-6s %-4s %9s", part[2], size_text(part[3]), part[4], unit, figure_text(own)
    for (i = 2; i <= columns; i++) {
        figure = peer_figure(program[i], part[2], part[3], part[4], unit)
        printf " %9s", figure_text(figure)
        if (i == 2 || speedup(figure, best, unit) > 1) {
            best = figure
            best_peer = program[i]
        }
    }
    print (columns > 1 ? sprintf("  %-9s %5.2fx", best_peer, speedup(own, best, unit)) : "")
}

END {
    print_heading()
    for (row = 1; row <= rows; row++)
        print_row(row_key[row], row_unit[row])
    if (columns > 1) {
        print "\nA ratio above 1 means that Leat is faster than the best peer."
        print "On pool rows, each peer counts with the better of its own allocator and malloc."
    }
}
