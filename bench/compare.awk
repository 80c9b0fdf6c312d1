# Prints the median of each row for every program, with the best peer and Leat's ratio to it.
# It reads files called ROUND.TEST.PROGRAM.json, laid out as report.c writes them: one row to a line.
# `programs` names the columns, Leat's first, and `rounds` says how many there were. The
# `references` columns that follow Leat's are not peers, and need not have every row.

BEGIN {
    columns = split(programs, program, " ")
    leat = program[1]
    first_peer = 2 + references
    has_peers = columns >= first_peer
}

function field(name, text) {
    match($0, "\"" name "\": (\"[^\"]*\"|[^,}]*)")
    text = substr($0, RSTART + length(name) + 4, RLENGTH - length(name) - 4)
    gsub(/"/, "", text)
    return text
}

/"library":/ {
    name = FILENAME
    sub(/^.*\//, "", name)
    split(name, label, ".")
    version[label[3]] = field("library") " " field("version")
}

/"test":/ {
    key = label[3] SUBSEP label[2] SUBSEP field("size") SUBSEP field("memory")
    if (label[3] == leat && label[1] == 1) {
        row_key[++rows] = key
        row_unit[rows] = field("unit")
    }
    measured[key] = 1
    samples[key, label[1] + 0] = field("value") + 0
}

# Fills `sorted` from 1 with the key's samples.
function sort_samples(key, sorted, round, i) {
    for (round = 1; round <= rounds; round++) {
        for (i = round; i > 1 && sorted[i - 1] > samples[key, round]; i--)
            sorted[i] = sorted[i - 1]
        sorted[i] = samples[key, round]
    }
}

function median(key, sorted) {
    sort_samples(key, sorted)
    return (sorted[int((rounds + 1) / 2)] + sorted[int(rounds / 2) + 1]) / 2
}

# How many times faster a is than b.
function speedup(a, b, unit) {
    return unit == "us" ? b / a : a / b
}

# Any program may use malloc memory in place of its pool, but not the other way round.
function peer_key(peer, test, size, memory, unit, heap, pool) {
    heap = peer SUBSEP test SUBSEP size SUBSEP "malloc"
    pool = peer SUBSEP test SUBSEP size SUBSEP "pool"
    if (memory == "malloc" || !(pool in measured))
        return heap
    return heap in measured && speedup(median(heap), median(pool), unit) > 1 ? heap : pool
}

function ratio_text(own, best, unit, round, sorted, quarter) {
    for (round = 1; round <= rounds; round++)
        samples["ratio", round] = speedup(samples[own, round], samples[best, round], unit)
    sort_samples("ratio", sorted)
    quarter = int(rounds / 4)
    return sprintf("%5.2fx  %.2f-%.2f", median("ratio"), sorted[1 + quarter], sorted[rounds - quarter])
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

function width(column) {
    return length(program[column]) > 8 ? length(program[column]) : 8
}

function print_heading(i) {
    for (i = 1; i <= columns; i++)
        printf "%-11s %s\n", program[i], version[program[i]]
    printf "\n%-17s %8s  %-6s %-4s", "test", "size", "memory", "unit"
    for (i = 1; i <= columns; i++)
        printf " %" width(i) "s", program[i]
    print (has_peers ? "  best peer    ratio  middle half" : "")
}

function print_row(key, unit, part, i, theirs, best, best_peer) {
    split(key, part, SUBSEP)
    printf "%-17s %8s  %-6s %-4s", part[2], size_text(part[3]), part[4], unit
    printf " %" width(1) "s", figure_text(median(key))
    for (i = 2; i <= columns; i++) {
        theirs = peer_key(program[i], part[2], part[3], part[4], unit)
        printf " %" width(i) "s", (theirs in measured ? figure_text(median(theirs)) : "-")
        if (i < first_peer || !(theirs in measured))
            continue
        if (best == "" || speedup(median(theirs), median(best), unit) > 1) {
            best = theirs
            best_peer = program[i]
        }
    }
    print (best != "" ? sprintf("  %-11s %s", best_peer, ratio_text(key, best, unit)) : "")
}

END {
    print_heading()
    for (row = 1; row <= rows; row++)
        print_row(row_key[row], row_unit[row])
    if (has_peers) {
        print "\nA ratio above 1 means that Leat was faster than the best peer in the same round."
        print "On pool rows, each peer counts with the better of its own allocator and malloc."
    }
}
