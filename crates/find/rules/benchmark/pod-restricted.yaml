id: pod-restricted-volume-types
title: Volumes are of kinds that the cluster controls
severity: low
controls: {NIST-800-53: [AC-3, CM-7]}
rationale: A volume that names its own server or disk has the node mount whatever the pod's author likes.
remedy: Describe the storage in a PersistentVolume, and claim it.
forEach:
  resources: [workloads]
  checks:
    - field: pod.spec.volumes[*]
      # A volume with only a name is an emptyDir.
      expression: >-
        value.all(kind, kind in ['name', 'configMap', 'csi', 'downwardAPI', 'emptyDir', 'ephemeral', 'image',
                                 'persistentVolumeClaim', 'projected', 'secret'])
      messageExpression: "'the volume ' + value.name + ' is of kind ' + value.filter(kind, kind != 'name')[0]"
examples:
  pass: [pod: {volumes: [{name: scratch}, {name: data, persistentVolumeClaim: {claimName: data}}]}]
  fail: [pod: {volumes: [{name: share, nfs: {server: files, path: /}}]}]
---
id: pod-restricted-privilege-escalation
title: Containers cannot gain privileges
severity: medium
controls: {NIST-800-53: [AC-6, AC-6(8)]}
rationale: Unless this is switched off, a set-user-ID program in the image can turn any user into root.
remedy: Set securityContext.allowPrivilegeEscalation to false in each container.
forEach:
  resources: [workloads]
  when: pod.?spec.os.name.orValue('') != 'windows'
  checks:
    - field: container.securityContext.allowPrivilegeEscalation
      expression: value == false
      message: may gain privileges
examples:
  pass: [container: {securityContext: {allowPrivilegeEscalation: false}}]
  fail: [container: {}]
---
id: pod-restricted-non-root
title: Containers are bound to run as someone other than root
severity: medium
controls: {NIST-800-53: [AC-6, AC-6(2)]}
rationale: Root in a container is root on the node once it gets out. With this set, the kubelet refuses an image that would run as root.
remedy: Set securityContext.runAsNonRoot to true for the pod, and give the image or the pod a numeric user.
forEach:
  resources: [workloads]
  checks:
    - field: pod.spec.securityContext.runAsNonRoot
      expression: value in [null, true]
      message: allows root
    - field: container.securityContext.runAsNonRoot
      expression: value == true || value == null && pod.spec.?securityContext.runAsNonRoot.orValue(false) == true
      message: may run as root
examples:
  pass: [pod: {securityContext: {runAsNonRoot: true}}, container: {securityContext: {runAsNonRoot: true}}]
  fail:
    - container: {}
    - {pod: {securityContext: {runAsNonRoot: true}}, container: {securityContext: {runAsNonRoot: false}}}
---
id: pod-restricted-root-user
title: Containers do not ask for user 0
severity: medium
controls: {NIST-800-53: [AC-6, AC-6(2)]}
rationale: This makes the process root whatever its image says.
remedy: Set securityContext.runAsUser to another number, or remove it.
forEach:
  resources: [workloads]
  checks:
    - {field: pod.spec.securityContext.runAsUser, expression: value != 0, message: runs as root}
    - {field: container.securityContext.runAsUser, expression: value != 0, message: runs as root}
examples:
  pass: [pod: {securityContext: {runAsUser: 1000}}]
  fail: [container: {securityContext: {runAsUser: 0}}]
---
id: pod-restricted-seccomp
title: Containers have a seccomp profile
severity: medium
controls: {NIST-800-53: [CM-7, SC-39]}
rationale: Kubernetes applies no profile unless asked, which leaves every system call open.
remedy: Set securityContext.seccompProfile.type to RuntimeDefault for the pod.
forEach:
  resources: [workloads]
  when: pod.?spec.os.name.orValue('') != 'windows'
  checks:
    - field: container.securityContext.seccompProfile.type
      expression: >-
        (value != null ? value : pod.spec.?securityContext.seccompProfile.type.orValue('')) in ['RuntimeDefault', 'Localhost']
      message: has no seccomp profile
examples:
  pass: [pod: {securityContext: {seccompProfile: {type: RuntimeDefault}}}]
  fail: [container: {}]
---
id: pod-restricted-capabilities
title: Containers drop all capabilities
severity: medium
controls: {NIST-800-53: [AC-6, CM-7]}
rationale: The runtime's usual set lets a process forge packets and ignore file permissions. Few programs need any of it.
remedy: Set securityContext.capabilities.drop to [ALL] in each container. NET_BIND_SERVICE may be added back.
forEach:
  resources: [workloads]
  when: pod.?spec.os.name.orValue('') != 'windows'
  checks:
    - field: container.securityContext.capabilities.drop
      expression: value != null && 'ALL' in value
      message: does not drop ALL capabilities
    - field: container.securityContext.capabilities.add[*]
      expression: value == 'NET_BIND_SERVICE'
      messageExpression: "'adds the capability ' + value"
examples:
  pass: [container: {securityContext: {capabilities: {drop: [ALL], add: [NET_BIND_SERVICE]}}}]
  fail: [container: {}, container: {securityContext: {capabilities: {drop: [ALL], add: [CHOWN]}}}]
