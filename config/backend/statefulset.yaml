# Doris BEs for a cluster without the Doris operator, already set up by `sluice inject` (docs/backends.md).
# Their EngineCluster needs `backends: {selector: {matchLabels: {app.kubernetes.io/name: doris-be}}, container: be}`.
apiVersion: v1
kind: Service
metadata: {name: doris-be}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: doris-be}
  ports:
    - {name: webserver-port, port: 8040}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: doris-be}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: doris-be}
---
# Set both images to your frontends' version, and FE_ADDRESS to their Service. Each BE registers itself by its DNS
# name, so fe.conf needs `enable_fqdn_mode = true`. If root has a password, create the Secret doris-be-credentials
# with the `username` and `password` of an account that has NODE_PRIV. The nodes must have swap off.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: doris-be
spec:
  podManagementPolicy: Parallel
  replicas: 3
  selector:
    matchLabels:
      app.kubernetes.io/name: doris-be
  serviceName: doris-be
  template:
    metadata:
      labels:
        app.kubernetes.io/name: doris-be
    spec:
      automountServiceAccountToken: false
      containers:
      - command:
        - /bin/bash
        - -c
        - |
          root=/sys/fs/cgroup
          doris=$$root/cpu/doris
          check() {
            [[ -e $$1/$$2 ]] || { echo "no cpu controller" && return 1; }
            for pid in $$(<"$$1/cgroup.procs"); do ((pid == $$$$)) && return; done
            echo "$$1 is not this container's cgroup" && return 1
          }
          nest() {
            mount --bind "$$0" $$root && mkdir -p $$doris/query || return
            for _ in 1 2 3 4 5; do
              for pid in $$(<$$root/cgroup.procs); do echo "$$pid" >$$doris/query/cgroup.procs; done 2>/dev/null
              echo +cpu +memory >$$root/cgroup.subtree_control && break
            done
            for dir in $$root/cpu $$doris; do echo +cpu +memory >"$$dir/cgroup.subtree_control" || return; done
            for file in memory.max cpu.max; do mount --bind $$root/$$file $$doris/query/$$file || return; done
            first="$$doris/query/0 no such process"
            mkdir "$$first" && echo threaded >"$$first/cgroup.type"
          }
          configure() {
            local file=$${DORIS_ROOT:-/opt/apache-doris}/be/conf/be_custom.conf setting=doris_cgroup_cpu_path
            grep -qs "^ *$$setting *=" "$$file" || printf '\n%s = %s\n' $$setting $$doris >>"$$file" ||
              echo "sluice: cannot write $$file; unless the entrypoint does so, set $$setting = $$doris in be.conf"
          }
          if [[ $$0 != sluice ]]; then
            why=$$(nest 2>&1)
          elif [[ -e $$root/cgroup.controllers ]]; then
            own=$$(</proc/self/cgroup) && own=$$root$${own##*0::}
            apart=(unshare --cgroup --mount --propagation slave)
            why=$$(check "$$own" cpu.max 2>&1 && "$${apart[@]}" mount --bind "$$own" $$root 2>&1) &&
              exec "$${apart[@]}" "$$BASH" -c "$$BASH_EXECUTION_STRING" "$$own" "$$@"
          else
            why=$$(check $$root/cpu cpu.cfs_quota_us 2>&1 && mkdir -p $$doris 2>&1)
          fi
          case $$? in
            0) export ENABLE_WORKLOAD_GROUP=true && echo "sluice: cgroup ready" && configure ;;
            *) export ENABLE_WORKLOAD_GROUP=false && echo "sluice: cgroup failed: $${why##*$$'\n'}" ;;
          esac >&2
          if [[ -e $$root/cgroup.controllers ]]; then echo "sluice: cgroups are v2"; else echo "sluice: cgroups are v1"; fi >&2
          exec "$$@"
        - sluice
        - /bin/bash
        - -c
        - ulimit -n 655350; exec /opt/apache-doris/be_entrypoint.sh "$FE_ADDRESS"
        env:
        - name: FE_ADDRESS
          value: doris-fe
        image: apache/doris:be-4.0.5
        lifecycle:
          preStop:
            exec:
              command:
              - /opt/apache-doris/be_prestop.sh
        livenessProbe:
          failureThreshold: 18
          tcpSocket:
            port: heartbeat-port
        name: be
        ports:
        - containerPort: 8040
          name: webserver-port
        - containerPort: 8060
          name: brpc-port
        - containerPort: 9050
          name: heartbeat-port
        - containerPort: 9060
          name: be-port
        readinessProbe:
          httpGet:
            path: /api/health
            port: webserver-port
          timeoutSeconds: 5
        resources:
          limits:
            cpu: 8
            memory: 32Gi
        securityContext:
          privileged: true
        startupProbe:
          failureThreshold: 120
          periodSeconds: 5
          tcpSocket:
            port: heartbeat-port
        volumeMounts:
        - mountPath: /opt/apache-doris/be/storage
          name: storage
        - mountPath: /etc/basic_auth
          name: credentials
          readOnly: true
      initContainers:
      - command:
        - /bin/bash
        - -c
        - file=/proc/sys/vm/max_map_count; (($(<$file) >= 2000000)) || echo 2000000 >$file
        image: apache/doris:be-4.0.5
        name: max-map-count
        securityContext:
          privileged: true
      terminationGracePeriodSeconds: 180
      topologySpreadConstraints:
      - labelSelector:
          matchLabels:
            app.kubernetes.io/name: doris-be
        maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
      volumes:
      - name: credentials
        secret:
          optional: true
          secretName: doris-be-credentials
  volumeClaimTemplates:
  - metadata:
      name: storage
    spec:
      accessModes:
      - ReadWriteOnce
      resources:
        requests:
          storage: 100Gi
