#!/bin/bash
# Starts the stand-in BE with the steps of the official image that bear on cgroups, in their order: the fixed path is
# made with errors ignored, the ConfigMap replaces the configuration, the path is appended, and the BE is a child.
export DORIS_HOME=/opt/apache-doris/be
path=/sys/fs/cgroup/cpu/doris

if [[ $ENABLE_WORKLOAD_GROUP == true ]]; then
  mkdir -p $path
  chmod 770 $path
  chown -R 0:0 $path
  [[ -e /sys/fs/cgroup/cgroup.controllers ]] && chmod a+w /sys/fs/cgroup/cgroup.procs
fi
[[ -d $CONFIGMAP_MOUNT_PATH ]] && cp "$CONFIGMAP_MOUNT_PATH"/* $DORIS_HOME/conf/
[[ $ENABLE_WORKLOAD_GROUP == true ]] && printf '\ndoris_cgroup_cpu_path = %s\n' $path >>$DORIS_HOME/conf/be.conf

$DORIS_HOME/lib/doris_be
echo "the BE has ended" >&2
