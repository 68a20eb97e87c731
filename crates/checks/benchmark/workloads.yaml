id: workload-runtime-socket
title: Pods cannot reach the container runtime's socket
severity: high
controls: {NIST-800-53: [AC-6, SC-39]}
rationale: Whoever can open the socket can start a privileged container, even through a read-only mount.
remedy: Ask the Kubernetes API for what you need, and build images with a tool that needs no daemon.
forEach:
  resources: [workloads]
  checks:
    - field: pod.spec.volumes[*].hostPath.path
      expression: >-
        value == null || !value.matches(
          r'(docker|dockershim|cri-dockerd|containerd|crio|podman)\.sock$|^/+((var/)?run(/(k3s/)?(containerd|crio|podman))?|var)?/*$')
      messageExpression: "'mounts ' + value + ', which holds the runtime\\'s socket'"
examples:
  pass: [pod: {volumes: [{name: logs, hostPath: {path: /var/log}}]}]
  fail:
    - pod: {volumes: [{name: runtime, hostPath: {path: /run/containerd/containerd.sock}}]}
    - pod: {volumes: [{name: run, hostPath: {path: /var/run/}}]}
---
id: workload-read-only-root
title: Containers cannot change their own image
severity: low
controls: {NIST-800-53: [CM-5, SI-7]}
rationale: An intruder who cannot write cannot replace the program or leave tools behind.
remedy: Set securityContext.readOnlyRootFilesystem to true, and mount an emptyDir wherever the program writes.
forEach:
  resources: [workloads]
  when: pod.?spec.os.name.orValue('') != 'windows'
  checks:
    - field: container.securityContext.readOnlyRootFilesystem
      expression: value == true
      message: can write to its root file system
examples:
  pass: [container: {securityContext: {readOnlyRootFilesystem: true}}]
  fail: [container: {}]
---
id: workload-image-version
title: Images are named by version or digest
severity: medium
controls: {NIST-800-53: [CM-2, CM-8, SI-7]}
rationale: With no tag, or latest, a restart can bring in code that nobody reviewed, and nobody can say what ran.
remedy: Name a version, or better a digest.
forEach:
  resources: [workloads]
  checks:
    - field: container.image
      # A template may leave the image to a trigger or an injector, as blank or "auto".
      expression: value in [null, '', ' ', 'auto'] || value.matches(':[^/]+$') && !value.endsWith(':latest')
      messageExpression: "'runs ' + value + ', which can change at any time'"
examples:
  pass: [container: {image: "example.org/app:1.2"}, container: {image: "app:latest@sha256:0123"}]
  fail: [container: {image: "example.org:5000/app"}, container: {image: "app:latest"}]
---
id: workload-memory-limit
title: Containers have a memory limit
severity: low
controls: {NIST-800-53: [SC-5, SC-6]}
rationale: One leak can otherwise use up the node, and have its other pods evicted.
remedy: Set resources.limits.memory, or give the namespace a LimitRange with a default.
inputs:
  - {name: limitRanges, kubernetesInputSpec: {apiVersion: v1, resource: limitranges}}
forEach:
  resources: [workloads]
  when: >-
    !has(pod.?spec.resources.limits.memory) && !limitRanges.items.exists(range, range.?spec.limits.orValue([]).exists(it,
      it.?type.orValue('') == 'Container' && (has(it.?default.memory) || has(it.?max.memory))))
  checks:
    - field: pod.spec.containers[*].resources.limits.memory
      expression: value != null
      messageExpression: "'container ' + item.name + ' has no memory limit'"
examples:
  pass: [container: {resources: {limits: {memory: 64Mi}}}]
  fail: [container: {resources: {requests: {memory: 64Mi}}}]
---
id: workload-requests
title: Containers say how much CPU and memory they need
severity: low
controls: {NIST-800-53: [SC-6]}
rationale: The scheduler counts a pod without requests as free, so it overfills nodes, and that pod is the first to be evicted.
remedy: Set resources.requests.cpu and memory, or give the namespace a LimitRange with defaults.
inputs:
  - {name: limitRanges, kubernetesInputSpec: {apiVersion: v1, resource: limitranges}}
forEach:
  resources: [workloads]
  checks:
    - field: pod.spec.containers[*].resources
      # Kubernetes fills a missing request in from the limit.
      expression: >-
        ['cpu', 'memory'].all(need,
          [value, pod.spec.?resources.orValue(null)].exists(it, it.?requests[?need].or(it.?limits[?need]).hasValue())
          || limitRanges.items.exists(range, range.?spec.limits.orValue([]).exists(it,
               it.?type.orValue('') == 'Container'
               && ['defaultRequest', 'default', 'max', 'min'].exists(bound, it[?bound][?need].hasValue()))))
      messageExpression: "'container ' + item.name + ' does not request both CPU and memory'"
examples:
  pass:
    - container: {resources: {requests: {cpu: 10m}, limits: {memory: 64Mi}}}
    - - container: {}
      - {apiVersion: v1, kind: LimitRange, spec: {limits: [{type: Container, default: {cpu: 1, memory: 1Gi}}]}}
  fail: [container: {resources: {requests: {cpu: 10m}}}]
---
id: workload-plain-secrets
title: Passwords are not written into environment variables
severity: high
controls: {NIST-800-53: [IA-5(7), SC-28]}
rationale: Anyone who can read the workload, or the repository that it came from, can read the password.
remedy: Put the value in a Secret, refer to it with valueFrom.secretKeyRef, and change it.
forEach:
  resources: [workloads]
  checks:
    - field: container.env[*].value
      # Switches, paths and references to other variables are not secrets.
      expression: >-
        type(value) != string
        || !item.name.matches('(?i)(^|_)(PASSWORD|PASSWD|PASSPHRASE|SECRET_KEY|SECRET_ACCESS_KEY|CLIENT_SECRET|API_?KEY|(ACCESS|AUTH|API)_TOKEN)$')
        || value.matches(r'(?i)^(|true|false|yes|no|on|off|0|1|none|/.*|file:.*|vault:.*|.*\$[({].*)$')
      messageExpression: "'has the value of ' + item.name + ' in plain text'"
examples:
  pass:
    - container:
        env:
          - {name: DB_PASSWORD, valueFrom: {secretKeyRef: {name: db, key: password}}}
          - {name: ALLOW_EMPTY_PASSWORD, value: "no"}
          - {name: PASSWORD_FILE, value: password.txt}
  fail: [container: {env: [{name: DB_PASSWORD, value: correct-horse}]}]
---
id: workload-default-namespace
title: Workloads stay out of the default namespace
severity: low
controls: {NIST-800-53: [AC-6, SC-2]}
rationale: It is where everything without a home lands, so no access rule, quota or network policy can fit it.
remedy: Give the application a namespace of its own.
forEach:
  resources: [workloads]
  # In a file, "default" is most often what helm template wrote for want of a namespace.
  clusterOnly: true
  checks:
    - {field: metadata.namespace, expression: value != 'default', message: is in the default namespace}
examples:
  pass: [{pod: {}, metadata: {namespace: shop}}]
  fail: [{pod: {}, metadata: {namespace: default}}]
---
id: account-default-token
title: Pods without an account of their own get no API token
severity: low
controls: {NIST-800-53: [AC-6, IA-5]}
rationale: Such a pod has no use for the API, but its token lets an intruder sign in to it.
remedy: Set automountServiceAccountToken to false on the pod or on the namespace's default ServiceAccount.
inputs:
  - {name: accounts, kubernetesInputSpec: {apiVersion: v1, resource: serviceaccounts}}
forEach:
  resources: [workloads]
  checks:
    - field: pod.spec.automountServiceAccountToken
      # A static pod gets no token.
      expression: >-
        !(pod.spec.?serviceAccountName.or(pod.spec.?serviceAccount).orValue('') in ['', 'default'])
        || value == false
        || value == null && accounts.byName.?default.automountServiceAccountToken.orValue(true) == false
        || object.?metadata.annotations[?'kubernetes.io/config.mirror'].hasValue()
      message: mounts a token of the default service account
examples:
  pass:
    - pod: {serviceAccountName: app}
    - pod: {automountServiceAccountToken: false}
    - - pod: {}
      - {apiVersion: v1, kind: ServiceAccount, metadata: {name: default}, automountServiceAccountToken: false}
  fail:
    - pod: {}
    - pod: {serviceAccountName: default}
    - - {apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: app, image: "app:1"}]}}
      - {apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: other}, automountServiceAccountToken: false}
---
id: account-lasting-token
title: Service accounts have no generated token that never expires
severity: medium
controls: {NIST-800-53: [IA-5, IA-5(1)]}
rationale: Clusters from before Kubernetes 1.24 made such a token for each account. A copy works until its Secret is deleted.
remedy: Move its users to tokens from kubectl create token or a projected volume, then delete the Secret and this entry.
forEach:
  resources: [v1/serviceaccounts]
  checks:
    - field: secrets[*].name
      expression: value == null || !value.startsWith(object.metadata.name + '-token-')
      messageExpression: "'has the lasting token ' + value"
examples:
  pass: [{apiVersion: v1, kind: ServiceAccount, metadata: {name: app}, secrets: [name: app-dockercfg-x7k2p]}]
  fail: [{apiVersion: v1, kind: ServiceAccount, metadata: {name: app}, secrets: [name: app-token-x7k2p]}]
