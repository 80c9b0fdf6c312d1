# Checks that includes point one way:  world -> net, gpu -> mem -> runtime.
# Run it from the root of the tree, on paths from there.

BEGIN {
    may_include["include"] = ""
    may_include["runtime"] = "runtime"
    may_include["mem"] = "mem runtime"
    may_include["net"] = "net mem runtime"
    may_include["gpu"] = "gpu mem runtime"
    may_include["world"] = "world net gpu mem runtime"
    may_include["examples"] = "examples"
}

function folder(path, parts) {
    return split(path, parts, "/") > 1 ? parts[1] : ""
}

# net/ip is not one: it is what the transports between hosts share.
function transport(path, parts) {
    return split(path, parts, "/") > 2 && parts[1] == "net" && parts[2] != "ip" ? parts[2] : ""
}

# awk cannot open the file that it is reading a second time.
function exists(path, line, found) {
    if (path == FILENAME)
        return 1
    found = (getline line < path) >= 0
    close(path)
    return found
}

function complain(why) {
    printf "%s:%d: %s: %s\n", FILENAME, FNR, header, why
    failed = 1
}

/^[ \t]*#[ \t]*include[ \t]*["<]/ {
    split($0, pieces, /["<>]/)
    header = pieces[2]
    quoted = $0 ~ /include[ \t]*"/
    from = folder(FILENAME)
    to = folder(header)

    if (header ~ /(^|\/)\.\.?\// || header ~ /^\//)
        complain("name the path from the root")
    else if (exists("include/" header))
        next
    else if (!exists(header)) {
        if (quoted)
            complain("name the path from the root")
    } else if (from in may_include && !index(" " may_include[from] " ", " " to " "))
        complain(from "/ may not include " to "/")
    else if (FILENAME ~ /^net\/[^\/]*\// && transport(header) && transport(header) != transport(FILENAME))
        complain("one transport may not include another")
}

END {
    exit failed
}
