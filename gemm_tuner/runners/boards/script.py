"""The shell script that serves us on a board. It needs no more than Android's sh and toybox."""

# Arrives on the shell's standard input, followed by a call of `serve`. Each later line is a
# command, or is empty, to show that the host is still there. Commands run in the background, so
# that the end of the input is seen even while a kernel hangs.
SCRIPT = r"""
newline='
'

# Takes a connection's token. Kills its program, whose pid may be another's after a reboot, and
# removes its scratch folder and its unfinished copy.
discard() {
  folder=$temporary/gemm-tuner-$1
  rm -f "$folder/open"
  # The shell drops the NULs between arguments. Before Android 14, grep would stop at the first.
  pid=$(cat "$folder/pid") &&
    case $(cat "/proc/$pid/cmdline") in *"$folder"*) kill -9 "$pid" ;; esac
  mv "$cache/draft-$1" "$cache/draft-$1-gone" # so that a half-removed copy is never installed
  rm -rf "$folder" "$cache/draft-$1-gone"
} 2>/dev/null

# A pulled cable ends no input, so silence has to stop the experiment and this shell too.
watchdog() {
  trap 'kill $!; exit' TERM
  while sleep "$1" & wait $! && rm "$scratch/heard"; do :; done
  discard "$token"
  kill $$
}

# Takes the library path, the program and its arguments.
experiment() {
  true >"$scratch/result"
  sh -c 'echo $$ >"$0/pid" && test -e "$0/open" && export LD_LIBRARY_PATH="$1" && shift &&
    exec "$@"' "$scratch" "$@" "--json-file=$scratch/result" >"$scratch/log" 2>&1
  status=$?
  test $status = 0 || tail -n 20 "$scratch/log"
  echo "$token"
  cat "$scratch/result"
  return $status
}

# The end of the input and a signal often come together. The second must not cut this short.
finish() {
  trap '' HUP INT TERM PIPE
  discard "$token"
  kill "$guard"
  exit
}

# Takes a token, two folders, the longest silence, and the previous connection's token, if any.
serve() {
  token=$1 temporary=$2 cache=$3/gemm-tuner scratch=$2/gemm-tuner-$1
  test -z "$5" || discard "$5"
  mkdir -m 700 "$scratch" && true >"$scratch/open" && true >"$scratch/heard" || exit
  watchdog "$4" </dev/null >/dev/null 2>&1 &
  guard=$!
  trap finish HUP INT TERM PIPE
  echo "$token 0"
  while IFS= read -r line && test -e "$scratch/open" && true >"$scratch/heard"; do
    if test -z "$line"; then
      printf '\006'
    else
      ( (eval "$line") </dev/null 2>&1; echo "$token $?" ) &
    fi
  done
  finish
}
"""
PULSE = b"\x06"  # the answer to an empty line
