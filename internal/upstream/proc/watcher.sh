# Ends one process tree when standard input ends. See watcher_unix.go.
trap '' HUP INT TERM
read -r marker || exit
read -r leader start
read -r _

# Prints pid:start for each live process of the tree, by the rules of group.scan.
# $members holds the last answer.
scan() {
	{
		grep -lsF "$marker" /proc/[0-9]*/environ
		grep -as '' /proc/[0-9]*/stat
	} | awk -v leader="$leader" -v known="$leader:$start $members" '
		BEGIN { n = split(known, list, " "); for (i = 1; i <= n; i++) seen[list[i]] = 1 }
		{ split($0, path, "/"); pid = path[3] }
		path[4] == "environ" { ours[pid] = 1; next }
		{ sub(/.*\) /, "") }
		NF < 20 { next }
		pid == leader && !((pid ":" $20) in seen) { recycled = 1 }
		$1 == "Z" && $18 == 1 { next }
		{ parent[pid] = $2; session[pid] = $4; id[pid] = pid ":" $20 }
		END {
			do {
				grown = 0
				for (pid in id) {
					if (pid in done) continue
					if ((pid in ours) || (id[pid] in seen) || (parent[pid] in done) ||
						(leader != "" && !recycled && session[pid] == leader)) {
						done[pid] = grown = 1
						print id[pid]
					}
				}
			} while (grown)
		}'
}

# Without /proc, grep and awk, the process group is all that can be found.
if ! { [ -r /proc/self/stat ] && command -v grep && command -v awk; }; then
	scan() { [ -n "$leader" ] && kill -s 0 -- "-$leader" && echo "-$leader"; }
fi

# Sends the given signals to the tree, and exits once there is none.
signal() {
	members=$(scan)
	[ -n "$members" ] || members=$(scan) # a fork can slip past one scan
	[ -n "$members" ] || exit 0
	for member in $members; do
		for name; do kill -s "$name" -- "${member%:*}"; done
	done
}

signal TERM CONT
sleep 1
signal
sleep 1
for _ in 1 2 3 4 5 6 7 8 9 10; do signal KILL; done
