#!/usr/bin/env bash
# Runs one job of sick-rank for each seed. Every rank must end well, unless it was doomed and killed.
#
# Usage: tests/faults/kills.sh BUILD_DIR WAY RANKS FIRST_SEED LAST_SEED
#   WAY is shm, tcp, tcp-uv, verbs (on this machine's devices), verbs-double or verbs-dc.
#   Seed 0 harms nobody. TEST_PATIENCE gives each job that many seconds (default: 120).
set -euo pipefail

(($# == 5)) || { sed -n '4,6s/^# //p' "$0" >&2 && exit 2; }
build=$1 way=$2 ranks=$3
settings=("LEAT_TRANSPORTS=${way%-*}" LEAT_LOG=error)
case $way in
shm | tcp | verbs) ;;
tcp-uv) settings+=(LEAT_IO=uv) ;;
verbs-dc) settings+=(LEAT_VERBS_MODE=dc) ;&
verbs-double)
    # leat-run loads it too, and so keeps the fabric that the ranks share.
    settings+=("LD_PRELOAD=$build/tests/bin/fake-verbs/libmlx5.so.1"
        ASAN_OPTIONS=verify_asan_link_order=0)
    ;;
*) echo "there is no way called '$way'" >&2 && exit 2 ;;
esac

killed=0
for ((seed = $4; seed <= $5; seed++)); do
    status=0
    output=$(timeout "${TEST_PATIENCE:-120}" env "${settings[@]}" "$build/bin/leat-run" \
        -n "$ranks" --keep-going "$build/tests/bin/sick-rank" "$seed" 2>&1) || status=$?
    sound=$(awk '/^rank .* is doomed/ { doomed[$2] }
        /^rank .* has ended well/ { sound[$2] }
        /^leat-run: rank .* killed by signal 9 / && $3 in doomed { sound[$3] }
        END { for (rank in sound) count++; print count + 0 }' <<<"$output")
    if ((sound != ranks || (status != 0 && status != 128 + 9))); then
        grep -v 'has ended well' <<<"$output" || true
        echo "$way, seed $seed: $sound of $ranks ranks are sound, and the status is $status"
        exit 1
    fi
    ((status == 0)) || killed=$((killed + 1))
done
echo "$way: $(($5 - $4 + 1)) jobs of $ranks ranks ended well, $killed of them after a kill"
