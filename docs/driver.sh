#!/usr/bin/env bash
# Takes one change through its gates with no terminal: docs/driver.sh NAME [--patch | --docs]
# It prints each question and reads one line: `yes`, or the reason for a no. A bot would use its chat instead.
set -uo pipefail

args=(start "$@")
while [ "${#args[@]}" -gt 0 ]; do
  output=$("${STAGEKEEP:-stagekeep}" "${args[@]}" </dev/null)
  line=$(tail -n 1 <<<"$output")
  read -r first second _ <<<"$line"
  read -ra args <<<"$(sed -n 's/^Next: stagekeep //p' <<<"$output")"
  printf '%s\n' "$line"
  case $first in
    STARTED) spec=$second ;;
    PASSED | REJECTED) ;;
    WAITING) sleep 30 ;;
    NEEDS-OPERATOR)
      read -r answer || exit 3
      if [ "${args[0]}" = resume ]; then
        args+=("--answer=$answer")
      elif [ "$answer" != yes ]; then
        args=(reject "$spec" "--reason=$answer")
      fi
      ;;
    *) exit 1 ;;
  esac
done
