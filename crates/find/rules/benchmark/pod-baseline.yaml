id: pod-baseline-privileged
title: Containers are not privileged
severity: high
controls: {NIST-800-53: [AC-6, CM-7, SC-39]}
rationale: A privileged container has every capability and every device of its node, so whoever controls it controls the node.
remedy: Remove securityContext.privileged, and add only the capabilities that the program needs.
forEach:
  resources: [workloads]
  checks:
    - field: container.securityContext.privileged
      expression: value in [null, false]
      message: is privileged
examples:
  pass: [container: {securityContext: {privileged: false}}]
  fail:
    - container: {securityContext: {privileged: true}}
    - pod: {initContainers: [{name: setup, securityContext: {privileged: true}}]}
    - pod: {ephemeralContainers: [{name: debug, securityContext: {privileged: true}}]}
---
id: pod-baseline-host-namespaces
title: Pods do not share the node's network, processes or IPC
severity: high
controls: {NIST-800-53: [SC-7, SC-39]}
rationale: Such a pod can watch the node's traffic, signal its processes or read their memory, and network policies do not hold it.
remedy: Remove hostNetwork, hostPID and hostIPC. Publish ports through a Service.
forEach:
  resources: [workloads]
  checks:
    - {field: pod.spec.hostNetwork, expression: "value in [null, false]", message: shares the node's network}
    - {field: pod.spec.hostPID, expression: "value in [null, false]", message: shares the node's processes}
    - {field: pod.spec.hostIPC, expression: "value in [null, false]", message: shares the node's IPC}
examples:
  pass: [pod: {hostNetwork: false}]
  fail: [pod: {hostNetwork: true}, pod: {hostPID: true}, pod: {hostIPC: true}]
---
id: pod-baseline-host-process
title: Windows pods do not run as host processes
severity: high
controls: {NIST-800-53: [AC-6, SC-39]}
rationale: A host process container runs on the Windows node itself, with none of a container's limits.
remedy: Remove securityContext.windowsOptions.hostProcess.
forEach:
  resources: [workloads]
  checks:
    - field: pod.spec.securityContext.windowsOptions.hostProcess
      expression: &not-set value in [null, false]
      message: &host-process runs as a host process
    - {field: container.securityContext.windowsOptions.hostProcess, expression: *not-set, message: *host-process}
examples:
  pass: [pod: {securityContext: {windowsOptions: {runAsUserName: ContainerUser}}}]
  fail: [pod: {securityContext: {windowsOptions: {hostProcess: true}}}]
---
id: pod-baseline-capabilities
title: Containers add no capability beyond the runtime's usual set
severity: high
controls: {NIST-800-53: [AC-6, CM-7]}
rationale: Capabilities such as SYS_ADMIN, SYS_PTRACE and NET_ADMIN each give a way out of the container or into its neighbours.
remedy: Take the capability out of securityContext.capabilities.add.
forEach:
  resources: [workloads]
  checks:
    - field: container.securityContext.capabilities.add[*]
      expression: >-
        value in ['AUDIT_WRITE', 'CHOWN', 'DAC_OVERRIDE', 'FOWNER', 'FSETID', 'KILL', 'MKNOD', 'NET_BIND_SERVICE',
                  'SETFCAP', 'SETGID', 'SETPCAP', 'SETUID', 'SYS_CHROOT']
      messageExpression: "'adds the capability ' + value"
examples:
  pass: [container: {securityContext: {capabilities: {add: [CHOWN]}}}]
  fail: [container: {securityContext: {capabilities: {add: [CHOWN, SYS_ADMIN]}}}]
---
id: pod-baseline-host-path
title: Pods mount nothing from the node's file system
severity: high
controls: {NIST-800-53: [AC-3, AC-6, SC-39]}
rationale: The node's files include other pods' secrets, the kubelet's credentials and the runtime's socket.
remedy: Use a PersistentVolumeClaim, an emptyDir or a CSI volume.
forEach:
  resources: [workloads]
  checks:
    - field: pod.spec.volumes[*].hostPath
      expression: value == null
      messageExpression: "'mounts ' + value.path + ' from the node'"
examples:
  pass: [pod: {volumes: [{name: scratch, emptyDir: {}}]}]
  fail: [pod: {volumes: [{name: logs, hostPath: {path: /var/log}}]}]
---
id: pod-baseline-host-ports
title: Containers take no port on the node
severity: medium
controls: {NIST-800-53: [CM-7, SC-7]}
rationale: A host port is reachable by anything that reaches the node, and can take the place of one of the node's own services.
remedy: Remove hostPort, and publish the port through a Service.
forEach:
  resources: [workloads]
  checks:
    - field: container.ports[*].hostPort
      expression: value in [null, 0]
      messageExpression: "'takes port ' + string(value) + ' on the node'"
    # On the node's network, Kubernetes makes each container port a host port.
    - field: container.ports[*].containerPort
      expression: pod.spec.?hostNetwork.orValue(false) != true || item.?hostPort.orValue(0) != 0
      messageExpression: "'takes port ' + string(value) + ' on the node'"
examples:
  pass: [container: {ports: [{containerPort: 80}, {containerPort: 81, hostPort: 0}]}]
  fail:
    - container: {ports: [{containerPort: 80, hostPort: 80}]}
    - {pod: {hostNetwork: true}, container: {ports: [containerPort: 80]}}
---
id: pod-baseline-probe-hosts
title: Probes and hooks call only their own pod
severity: medium
controls: {NIST-800-53: [AC-4, SC-7]}
rationale: The kubelet makes these requests from the node, so naming a host lets a pod reach what only the node should.
remedy: Remove host from the probe or hook. It then goes to the pod's own address.
forEach:
  resources: [workloads]
  checks:
    - &probe
      field: container.livenessProbe.httpGet.host
      expression: value in [null, '']
      messageExpression: "'has the kubelet call ' + value"
    - {<<: *probe, field: container.livenessProbe.tcpSocket.host}
    - {<<: *probe, field: container.readinessProbe.httpGet.host}
    - {<<: *probe, field: container.readinessProbe.tcpSocket.host}
    - {<<: *probe, field: container.startupProbe.httpGet.host}
    - {<<: *probe, field: container.startupProbe.tcpSocket.host}
    - {<<: *probe, field: container.lifecycle.postStart.httpGet.host}
    - {<<: *probe, field: container.lifecycle.postStart.tcpSocket.host}
    - {<<: *probe, field: container.lifecycle.preStop.httpGet.host}
    - {<<: *probe, field: container.lifecycle.preStop.tcpSocket.host}
examples:
  pass: [container: {livenessProbe: {httpGet: {port: 80}}}]
  fail: [container: {lifecycle: {preStop: {httpGet: {host: 192.0.2.1, port: 80}}}}]
---
id: pod-baseline-apparmor
title: AppArmor is not switched off
severity: medium
controls: {NIST-800-53: [AC-3(3), SC-39]}
rationale: The runtime's profile keeps a container from mounting file systems and writing to the kernel's settings.
remedy: Remove the setting, or use RuntimeDefault or a Localhost profile.
forEach:
  resources: [workloads]
  checks:
    - &profile
      field: pod.spec.securityContext.appArmorProfile.type
      expression: value in [null, 'RuntimeDefault', 'Localhost']
      message: runs without an AppArmor profile
    - {<<: *profile, field: container.securityContext.appArmorProfile.type}
    - field: pod.metadata.annotations[*]
      expression: >-
        !key.startsWith('container.apparmor.security.beta.kubernetes.io/')
        || value in ['', 'runtime/default'] || value.startsWith('localhost/')
      messageExpression: "'container ' + key.split('/')[1] + ' runs without an AppArmor profile'"
examples:
  pass: [pod: {securityContext: {appArmorProfile: {type: RuntimeDefault}}}]
  fail:
    - container: {securityContext: {appArmorProfile: {type: Unconfined}}}
    - {pod: {}, metadata: {annotations: {container.apparmor.security.beta.kubernetes.io/app: unconfined}}}
---
id: pod-baseline-selinux
title: SELinux labels are those of a container
severity: medium
controls: {NIST-800-53: [AC-3(3), SC-39]}
rationale: Another type, user or role, such as spc_t, lifts the policy that keeps a container away from the node's files.
remedy: Remove user and role from seLinuxOptions, and leave type unset or one of the container types.
forEach:
  resources: [workloads]
  checks:
    - &options
      field: pod.spec.securityContext.seLinuxOptions
      expression: >-
        value.?type.orValue('') in ['', 'container_t', 'container_init_t', 'container_kvm_t', 'container_engine_t']
        && value.?user.orValue('') == '' && value.?role.orValue('') == ''
      message: sets an SELinux type, user or role that is not a container's
    - {<<: *options, field: container.securityContext.seLinuxOptions}
examples:
  pass: [pod: {securityContext: {seLinuxOptions: {level: "s0:c1,c2", type: container_t}}}]
  fail: [container: {securityContext: {seLinuxOptions: {type: spc_t}}}, pod: {securityContext: {seLinuxOptions: {role: sysadm_r}}}]
---
id: pod-baseline-proc-mount
title: /proc stays masked
severity: medium
controls: {NIST-800-53: [CM-7, SC-39]}
rationale: The masked paths show the kernel's memory and keys, and let a writer reconfigure it.
remedy: Remove securityContext.procMount.
forEach:
  resources: [workloads]
  checks:
    - field: container.securityContext.procMount
      expression: value in [null, 'Default']
      message: has all of /proc
examples:
  pass: [container: {securityContext: {procMount: Default}}]
  fail: [container: {securityContext: {procMount: Unmasked}}]
---
id: pod-baseline-seccomp
title: seccomp is not switched off
severity: medium
controls: {NIST-800-53: [CM-7, SC-39]}
rationale: Most escapes through the kernel need a system call that the runtime's profile refuses.
remedy: Set seccompProfile.type to RuntimeDefault, or to Localhost with a profile of your own.
forEach:
  resources: [workloads]
  checks:
    - &profile
      field: pod.spec.securityContext.seccompProfile.type
      expression: value in [null, 'RuntimeDefault', 'Localhost']
      message: switches seccomp off
    - {<<: *profile, field: container.securityContext.seccompProfile.type}
examples:
  pass: [pod: {}]
  fail: [pod: {securityContext: {seccompProfile: {type: Unconfined}}}]
---
id: pod-baseline-sysctls
title: Pods set only kernel settings that end at the pod
severity: medium
controls: {NIST-800-53: [CM-6, SC-39]}
rationale: Other settings can starve or disturb every pod on the node.
remedy: Remove the entry from securityContext.sysctls, or set it on dedicated nodes.
forEach:
  resources: [workloads]
  checks:
    - field: pod.spec.securityContext.sysctls[*].name
      expression: >-
        value in ['kernel.shm_rmid_forced', 'net.ipv4.ip_local_port_range', 'net.ipv4.ip_local_reserved_ports',
                  'net.ipv4.ip_unprivileged_port_start', 'net.ipv4.ping_group_range', 'net.ipv4.tcp_fin_timeout',
                  'net.ipv4.tcp_keepalive_intvl', 'net.ipv4.tcp_keepalive_probes', 'net.ipv4.tcp_keepalive_time',
                  'net.ipv4.tcp_rmem', 'net.ipv4.tcp_syncookies', 'net.ipv4.tcp_wmem']
      messageExpression: "'sets ' + value"
examples:
  pass: [pod: {securityContext: {sysctls: [{name: net.ipv4.tcp_syncookies, value: "1"}]}}]
  fail: [pod: {securityContext: {sysctls: [{name: kernel.msgmax, value: "1"}]}}]
