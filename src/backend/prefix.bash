# shellcheck shell=bash
# Runs before the BE's own command, which is "$@". Prepares /sys/fs/cgroup/cpu/doris so that it lies below the
# container's own cgroup, and configures the BE to use it.
# Every way through ends in `exec "$@"`, after two lines for `probe.rs`. Whole-line comments are left out of the pod.
root=/sys/fs/cgroup
doris=$root/cpu/doris
check() {
  [[ -e $1/$2 ]] || { echo "no cpu controller" && return 1; }
  for pid in $(<"$1/cgroup.procs"); do ((pid == $$)) && return; done
  echo "$1 is not this container's cgroup" && return 1
}
nest() {
  mount --bind "$0" $root && mkdir -p $doris/query || return
  # A cgroup must be empty to pass controllers down, and a hook or a probe may join it at any moment.
  for _ in 1 2 3 4 5; do
    for pid in $(<$root/cgroup.procs); do echo "$pid" >$doris/query/cgroup.procs; done 2>/dev/null
    echo +cpu +memory >$root/cgroup.subtree_control && break
  done
  for dir in $root/cpu $doris; do echo +cpu +memory >"$dir/cgroup.subtree_control" || return; done
  # The BE and its JVM size themselves by the limits of the cgroup they are in, and the BE always moves to `query`.
  # Showing the container's files there, rather than copying them, keeps up with a resize.
  for file in memory.max cpu.max; do mount --bind $root/$file $doris/query/$file || return; done
  # Before 1.2, `runc kill --all` fails on the first threaded cgroup it meets, which each workload group is. containerd
  # calls it once the container has exited, and until it passes the container can be neither restarted nor deleted.
  # The error quotes the path, and containerd takes these words to mean what is true by then: nothing is left to kill.
  first="$doris/query/0 no such process"
  mkdir "$first" && echo threaded >"$first/cgroup.type"
}
# Only recent releases of be_entrypoint.sh configure the path when ENABLE_WORKLOAD_GROUP is true, and the image's default
# entry_point.sh never does. The path goes into be_custom.conf because an entrypoint may replace be.conf.
configure() {
  local file=${DORIS_ROOT:-/opt/apache-doris}/be/conf/be_custom.conf setting=doris_cgroup_cpu_path
  grep -qs "^ *$setting *=" "$file" || printf '\n%s = %s\n' $setting $doris >>"$file" ||
    echo "sluice: cannot write $file; unless the entrypoint does so, set $setting = $doris in be.conf"
}
if [[ $0 != sluice ]]; then
  why=$(nest 2>&1)
elif [[ -e $root/cgroup.controllers ]]; then
  # On v2 a privileged container sees the node's whole tree. Start again, with $0 naming our own part of it, in
  # namespaces where that part is the root: then no path in be.conf can take the BE out of its pod.
  own=$(</proc/self/cgroup) && own=$root${own##*0::}
  apart=(unshare --cgroup --mount --propagation slave)
  why=$(check "$own" cpu.max 2>&1 && "${apart[@]}" mount --bind "$own" $root 2>&1) &&
    exec "${apart[@]}" "$BASH" -c "$BASH_EXECUTION_STRING" "$own" "$@"
else
  # On v1 the runtime mounts the container's own cgroup as the root of each controller.
  why=$(check $root/cpu cpu.cfs_quota_us 2>&1 && mkdir -p $doris 2>&1)
fi
case $? in
  0) export ENABLE_WORKLOAD_GROUP=true && echo "sluice: cgroup ready" && configure ;;
  *) export ENABLE_WORKLOAD_GROUP=false && echo "sluice: cgroup failed: ${why##*$'\n'}" ;;
esac >&2
if [[ -e $root/cgroup.controllers ]]; then echo "sluice: cgroups are v2"; else echo "sluice: cgroups are v1"; fi >&2
exec "$@"
