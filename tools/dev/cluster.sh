# shellcheck shell=bash
# Shared by up, exec and down: Stanchion's processes beside a cluster that tools/cluster/local-cluster made.
#
#   DIR/dev.env         variables that `exec` exports; up's steps add to it with `remember`
#   DIR/processes/NAME  pid and start time of a local process; its log is DIR/logs/NAME.log

# shellcheck source=tools/dev/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

NAMESPACE=openshift-compliance

open_dir() {
    [[ -f $1/local-cluster.env ]] || die "there is no cluster in $1; make one with ./dev up $1"
    DIR=$(readlink -f "$1")
}

remember() { printf 'export %s=%q\n' "$1" "$2" >>"$DIR/dev.env"; }

in_cluster() { "$REPO/tools/cluster/local-cluster" exec "$DIR" -- "$@"; }

free_port() { "$REPO/tools/cluster/local-cluster" port "$DIR"; }

# kubeconfig_for ACCOUNT: writes DIR/ACCOUNT.kubeconfig, with that service account's rights and no others.
kubeconfig_for() {
    local file=$DIR/$1.kubeconfig server token
    server=$(in_cluster kubectl config view --output 'jsonpath={.clusters[0].cluster.server}')
    token=$(in_cluster kubectl create token "$1" --namespace "$NAMESPACE" --duration 8760h)
    install -m 600 /dev/stdin "$file" <<END
apiVersion: v1
kind: Config
current-context: local
contexts: [{name: local, context: {cluster: local, user: local, namespace: $NAMESPACE}}]
clusters: [{name: local, cluster: {server: "$server", certificate-authority: "$DIR/pki/ca.crt"}}]
users: [{name: local, user: {token: "$token"}}]
END
}

# Prints when a process started, which tells it from a later one with its pid. Fails if it has ended.
started_at() {
    local stat fields
    { stat=$(<"/proc/$1/stat"); } 2>/dev/null || return 1
    read -ra fields <<<"${stat##*) }"
    [[ ${fields[0]} != Z ]] && echo "${fields[19]}"
}

# pid_of NAME: fails unless that process is running.
pid_of() {
    local pid started
    read -r pid started <"$DIR/processes/$1" && [[ -n $started && $(started_at "$pid") == "$started" ]] && echo "$pid"
}

# start NAME [VARIABLE=VALUE...] CMD...: the rest of the environment, proxies above all, is left behind.
start() {
    mkdir -p "$DIR/processes"
    setsid env -i PATH="$PATH" STANCHION_LOG="${STANCHION_LOG:-}" "${@:2}" </dev/null >>"$DIR/logs/$1.log" 2>&1 &
    echo "$! $(started_at $!)" >"$DIR/processes/$1"
    disown
}

# await NAME URL: waits for a process's readiness probe.
await() {
    local deadline=$((SECONDS + 180))
    until curl --fail --silent --noproxy '*' --max-time 5 --output /dev/null "$2"; do
        if ! pid_of "$1" >/dev/null || ((SECONDS > deadline)); then
            tail -n 15 "$DIR/logs/$1.log" >&2
            die "$1 did not become ready"
        fi
        sleep 0.1
    done
}

stop_processes() {
    local file pid
    for file in "$DIR"/processes/*; do
        if [[ -f $file ]] && pid=$(pid_of "${file##*/}"); then
            kill -KILL -- "-$pid"
            while pid_of "${file##*/}" >/dev/null; do sleep 0.05; done
        fi
    done
}
