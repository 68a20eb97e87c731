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
      # The socket itself, a folder above it, or its named pipe on Windows.
      expression: >-
        value == null || !cel.bind(path, value.split('/').filter(part, !(part in ['', '.'])).join('/'),
          path.matches(r'(docker|dockershim|cri-dockerd|containerd|crio|podman)\.sock(\.ttrpc)?$')
          || path.matches(r'^((var/)?run(/(k0s|k3s(/containerd|/cri-dockerd)?|containerd|crio|docker(/containerd)?|podman))?|var)?$')
          || path.matches(r'^var/snap(/microk8s(/common(/run)?)?)?$')
          || path.matches(r'(?i)pipe[\\/](docker_engine|containerd-containerd)$'))
      messageExpression: "'mounts ' + value + ', which holds the runtime\\'s socket'"
examples:
  pass: [pod: {volumes: [{name: logs, hostPath: {path: /var/log}}, {name: bus, hostPath: {path: /run/dbus}}]}]
  fail:
    - pod: {volumes: [{name: runtime, hostPath: {path: /run/containerd/containerd.sock}}]}
    - pod: {volumes: [{name: run, hostPath: {path: /var/run/}}]}
    - pod: {volumes: [{name: run, hostPath: {path: /run//k3s/.}}]}
    - pod: {volumes: [{name: run, hostPath: {path: /var/snap/microk8s/common}}]}
    - pod: {volumes: [{name: pipe, hostPath: {path: '\\.\pipe\docker_engine'}}]}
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
rationale: With no tag, or one such as latest or stable, a restart can bring in code that nobody reviewed, and nobody can say what ran.
remedy: Name a version, or better a digest.
forEach:
  resources: [workloads]
  checks:
    - &image
      field: container.image
      # A template may leave the image to a trigger, an injector or a parameter.
      expression: >-
        value in [null, '', ' ', 'auto'] || value.matches(r'@[a-z0-9]+:|\$\(|\{\{')
        || value.matches(':[^/]+$') && !value.matches(r'(?i):([^/]*[-_.])?latest([-_.][^/]*)?$')
           && !value.matches(r'(?i):(stable|main|mainline|master|edge|nightly|canary|current|lts|dev|devel|develop|alpine|slim)(-[a-z]+)*$')
      messageExpression: "'runs ' + value + ', which can change at any time'"
    - {<<: *image, field: "pod.spec.volumes[*].image.reference"}
examples:
  pass:
    - container: {image: "example.org/app:1.2"}
    - container: {image: "app:latest@sha256:0123"}
    - container: {image: "app:1.2-alpine"}
    - container: {image: "app:main-3f2a1c9"}
    - container: {image: "$(params.builder)"}
  fail:
    - container: {image: "example.org:5000/app"}
    - container: {image: "app:latest"}
    - container: {image: "app:latest-arm64"}
    - container: {image: "app:stable-alpine"}
    - pod: {volumes: [{name: model, image: {reference: example.org/model}}]}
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
  # A LimitRange fills nothing into a pod that exists already.
  when: >-
    !has(pod.?spec.resources.limits.memory) && (has(pod.?status.phase) || !limitRanges.items.exists(range,
      range.?spec.limits.orValue([]).exists(limit,
        limit.?type.orValue('') == 'Container' && (has(limit.?default.memory) || has(limit.?max.memory)))))
  checks:
    - &limit
      field: pod.spec.containers[*].resources.limits.memory
      # A limit of zero is none.
      expression: value != null && !string(value).matches('^[0.]+[A-Za-z]*$')
      messageExpression: "(has(item.name) ? 'container ' + item.name : 'a container') + ' has no memory limit'"
    - {<<: *limit, field: "pod.spec.initContainers[*].resources.limits.memory"}
examples:
  pass: [container: &limited {resources: {limits: {memory: 64Mi}}}]
  fail:
    - container: {resources: {requests: {memory: 64Mi}}}
    - container: {resources: {limits: {memory: 0}}}
    - {container: *limited, pod: {initContainers: [{name: sidecar, restartPolicy: Always}]}}
    - - {apiVersion: v1, kind: Pod, spec: {containers: [name: app]}, status: {phase: Running}}
      - {apiVersion: v1, kind: LimitRange, spec: {limits: [{type: Container, default: {memory: 1Gi}}]}}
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
    - &requests
      field: pod.spec.containers[*].resources
      # Kubernetes fills a missing request in from the limit.
      expression: >-
        ['cpu', 'memory'].all(need,
          [value, pod.spec.?resources.orValue(null)].exists(it, it.?requests[?need].or(it.?limits[?need]).hasValue())
          || !has(pod.?status.phase) && limitRanges.items.exists(range, range.?spec.limits.orValue([]).exists(it,
               it.?type.orValue('') == 'Container'
               && ['defaultRequest', 'default', 'max', 'min'].exists(bound, it[?bound][?need].hasValue()))))
      messageExpression: "(has(item.name) ? 'container ' + item.name : 'a container') + ' does not request both CPU and memory'"
    - {<<: *requests, field: "pod.spec.initContainers[*].resources"}
examples:
  pass:
    - container: {resources: {requests: {cpu: 10m}, limits: {memory: 64Mi}}}
    - - container: {}
      - {apiVersion: v1, kind: LimitRange, spec: {limits: [{type: Container, default: {cpu: 1, memory: 1Gi}}]}}
  fail:
    - container: {resources: {requests: {cpu: 10m}}}
    - {container: {resources: {requests: {cpu: 10m, memory: 64Mi}}}, pod: {initContainers: [name: setup]}}
---
id: workload-plain-secrets
title: Passwords, tokens and keys are not written into environment variables
severity: high
controls: {NIST-800-53: [IA-5(7), SC-28]}
rationale: Anyone who can read the workload, or the repository that it came from, can read the password.
remedy: Put the value in a Secret, refer to it with valueFrom.secretKeyRef, and change it.
forEach:
  resources: [workloads]
  checks:
    - field: container.env[*].value
      # A name counts by its last word, so SECRET_NAME and TOKEN_TTL do not. Nor does one that names a Secret or a setting.
      # Switches, paths, addresses and references to other variables or to a vault are not secrets.
      expression: >-
        value == null || !cel.bind(name, item.name.replace('-', '_').replace('.', '_'),
          (name.matches(r'(?i)(PASSWORD|PASSWD|PASSPHRASE|SECRET|TOKEN|CREDENTIALS?|_(PASS|PWD|PW|PSK|PAT)|^(DB|PG|SSH|ROOT|ADMIN|USER)?PASS)(_?\d+|_(B64|BASE64|VALUE))?$')
            || name.matches(r'(?i)(SECRET|PRIVATE|API|ACCESS|ACCOUNT|APP|AUTH|ENCRYPTION|SIGNING|MASTER|LICENSE|SESSION|JWT|HMAC|SSH)_?KEY(_?\d+|_(B64|BASE64|BASE|VALUE))?$')
            || name.matches('[a-z](Pass|Pwd)$'))
          && !name.matches(r'(?i)(^|_)((TLS|SSL|CERTS?|CERTIFICATE|CA|PULL|EXISTING|CONFIG|KUBECONFIG|CREDENTIALS?)_?SECRET|(MAX|MIN|[BE]OS|PAD|INITIAL_CLUSTER)_TOKEN)$'))
        || item.name.matches('(?i)SECRET$') && (string(value).matches('^[a-z0-9.-]+-(tls|certs?|ca)$')
             || pod.spec.?volumes.orValue([]).exists(volume, volume.?secret.secretName.orValue('') == value))
        || string(value).matches(r'(?i)^(\s*|true|false|yes|no|on|off|0|1|none|null|(en|dis)abled|https?://[^@?]*|(file|vault|op|sm|arn):.*)$')
        || string(value).matches(r'^(\.{0,2}|~)/[a-z.][a-z0-9._-]*(/[\w.@:-]*)*$|^\$[A-Z_]+$|\$\([^()]+\)|\$\{.+\}|\{\{.+\}\}')
      messageExpression: "'has the value of ' + item.name + ' in plain text'"
    - field: container.env[*].value
      expression: >-
        type(value) != string || !value.matches(r'(?i)://[^/@:\s]*:[^/@\s${][^/@\s]*@|[a-z0-9;?&][;?&]\s*(password|pwd)=[^;&\s${]')
      messageExpression: "'has a password in the address in ' + item.name"
examples:
  pass:
    - container:
        env:
          - {name: DB_PASSWORD, valueFrom: {secretKeyRef: {name: db, key: password}}}
          - {name: ALLOW_EMPTY_PASSWORD, value: "no"}
          - {name: PASSWORD_FILE, value: password.txt}
          - {name: SECRET_NAME, value: web-tls}
          - {name: TLS_SECRET, value: web-tls}
          - {name: WEBHOOK_SECRET, value: webhook-server-cert}
          - {name: INITIAL_CLUSTER_TOKEN, value: etcd-one}
          - {name: TOKEN_TTL, value: 15m}
          - {name: CACHE_BYPASS, value: admin}
          - {name: PROXY_PASS, value: "http://web:8080"}
          - {name: PUBLIC_KEY, value: AAAAC3Nz}
          - {name: GOOGLE_APPLICATION_CREDENTIALS, value: /var/secrets/key.json}
          - {name: API_TOKEN, value: $(OTHER_TOKEN)}
          - {name: DATABASE_URL, value: "postgres://app:$(DB_PASSWORD)@db/app"}
    - {pod: {volumes: [{name: keys, secret: {secretName: signing}}]}, container: {env: [{name: SIGNING_SECRET, value: signing}]}}
  fail:
    - container: {env: [{name: DB_PASSWORD, value: "correct-horse"}]}
    - container: {env: [{name: PGPASSWORD, value: "correct-horse"}]}
    - container: {env: [{name: DB_PASS, value: "correct-horse"}]}
    - container: {env: [{name: MYSQL_PWD, value: "correct-horse"}]}
    - container: {env: [{name: JWT_SECRET, value: "correct-horse"}]}
    - container: {env: [{name: GITHUB_TOKEN, value: "correct-horse"}]}
    - container: {env: [{name: ENCRYPTION_KEY, value: "correct-horse"}]}
    - container: {env: [{name: spring.datasource.password, value: "correct-horse"}]}
    - container: {env: [{name: adminPass, value: "correct-horse"}]}
    - container: {env: [{name: AWS_SECRET_ACCESS_KEY, value: "/K7mQ+x2/bPxRfi"}]}
    - container: {env: [{name: DATABASE_URL, value: "postgres://app:correct-horse@db/app"}]}
    - container: {env: [{name: CONNECTION, value: "Server=db;Password=correct-horse"}]}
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
    # The volume that Kubernetes adds by itself is reported above. A token with an audience is not for the API.
    - field: pod.spec.volumes[*].projected
      expression: >-
        !(pod.spec.?serviceAccountName.or(pod.spec.?serviceAccount).orValue('') in ['', 'default'])
        || item.?name.orValue('').startsWith('kube-api-access-')
        || !value.?sources.orValue([]).exists(source, has(source.serviceAccountToken) && source.serviceAccountToken.?audience.orValue('') == '')
      message: projects a token of the default service account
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
    - pod: {automountServiceAccountToken: false, volumes: [{name: api, projected: {sources: [serviceAccountToken: {path: token}]}}]}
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
