id: apiserver-authorization
title: The API server authorizes with RBAC, and confines nodes
severity: high
controls: {NIST-800-53: [AC-3, AC-6]}
rationale: With no mode, or AlwaysAllow, anyone who can sign in can do anything. Without Node, kubelets need rights to every Secret.
remedy: Set --authorization-mode=Node,RBAC.
forEach:
  resources: [kube-apiserver]
  manualWhen: "'authorization-config' in object.flags"
  manualReason: its authorizers are in the file that --authorization-config names
  checks:
    - field: flags.authorization-mode
      expression: >-
        value != null && sets.contains(value.split(','), ['Node', 'RBAC']) && !value.contains('AlwaysAllow')
      message: does not authorize with Node and RBAC alone
examples:
  pass: [flags: ["--authorization-mode=Node,RBAC"], flags: [--authorization-mode, Node, --authorization-mode=RBAC]]
  fail: [flags: [], flags: ["--authorization-mode=Node,RBAC,AlwaysAllow"]]
---
id: apiserver-node-restriction
title: A kubelet can change only its own node and pods
severity: high
controls: {NIST-800-53: [AC-3, AC-6]}
rationale: Otherwise one stolen node can relabel itself to attract any workload, or edit other nodes.
remedy: Add NodeRestriction to --enable-admission-plugins.
forEach:
  resources: [kube-apiserver]
  checks:
    - field: flags.enable-admission-plugins
      expression: value != null && 'NodeRestriction' in value.split(',')
      message: does not enable NodeRestriction
examples:
  pass: [flags: [--enable-admission-plugins=NodeRestriction]]
  fail: [flags: []]
---
id: apiserver-admission-defaults
title: The protective admission plugins stay on
severity: high
controls: {NIST-800-53: [CM-6, CM-7]}
rationale: These plugins enforce Pod Security labels, quotas, service accounts and every policy webhook.
remedy: Take the plugin out of --disable-admission-plugins.
forEach:
  resources: [kube-apiserver]
  checks:
    - field: flags.disable-admission-plugins
      expression: >-
        value == null || !sets.intersects(value.split(','), ['PodSecurity', 'ServiceAccount', 'NamespaceLifecycle',
          'ResourceQuota', 'ValidatingAdmissionWebhook', 'ValidatingAdmissionPolicy', 'CertificateSubjectRestriction',
          'MutatingAdmissionWebhook', 'LimitRanger', 'CertificateApproval', 'CertificateSigning'])
      message: disables a protective admission plugin
examples:
  pass: [flags: [--disable-admission-plugins=DefaultStorageClass]]
  fail: [flags: [--disable-admission-plugins=PodSecurity], flags: [--disable-admission-plugins=MutatingAdmissionWebhook]]
---
id: apiserver-static-tokens
title: The API server accepts no tokens from a file
severity: high
controls: {NIST-800-53: [IA-2, IA-5]}
rationale: Such tokens lie on disk in plain text, never expire, and need a restart to revoke.
remedy: Move their users to OIDC or client certificates, then remove --token-auth-file.
forEach:
  resources: [kube-apiserver]
  checks:
    - field: flags.token-auth-file
      expression: value in [null, '']
      message: accepts tokens from a file
examples:
  pass: [flags: []]
  fail: [flags: [--token-auth-file=/etc/tokens.csv]]
---
id: apiserver-token-lookup
title: Deleting a token's Secret revokes it
severity: medium
controls: {NIST-800-53: [IA-5, AC-2]}
rationale: Without the lookup, a lasting service account token works even after it is deleted.
remedy: Remove --service-account-lookup=false.
forEach:
  resources: [kube-apiserver]
  checks:
    - field: flags.service-account-lookup
      expression: value == null || bool(value)
      message: does not look tokens up
examples:
  pass: [flags: []]
  fail: [flags: [--service-account-lookup=false]]
---
id: apiserver-audit-log
title: The API server keeps an audit log
severity: medium
controls: {NIST-800-53: [AU-2, AU-12]}
rationale: Without one, nobody can tell afterwards who read or changed what.
remedy: Set --audit-policy-file, and --audit-log-path or --audit-webhook-config-file.
forEach:
  resources: [kube-apiserver]
  checks:
    - field: flags.audit-policy-file
      expression: value != null && value != ''
      message: has no audit policy
    - field: flags.audit-log-path
      expression: >-
        !(value in [null, '', '/dev/null']) || object.flags[?'audit-webhook-config-file'].orValue('') != ''
      message: sends audit events nowhere
examples:
  pass: [flags: [--audit-policy-file=/a.yaml, --audit-log-path=/a.log]]
  fail:
    - flags: [--audit-log-path=/a.log]
    - flags: [--audit-policy-file=/a.yaml]
    - flags: [--audit-policy-file=/a.yaml, --audit-log-path=/dev/null, --audit-webhook-config-file=]
---
id: apiserver-encryption-at-rest
title: The API server is given keys to encrypt what it stores
severity: medium
controls: {NIST-800-53: [SC-28, SC-28(1)]}
rationale: Otherwise every Secret is readable in etcd's files and in each backup of them.
remedy: Set --encryption-provider-config, with a provider other than identity first for secrets, and rewrite the Secrets.
forEach:
  resources: [kube-apiserver]
  checks:
    - field: flags.encryption-provider-config
      expression: value != null && value != ''
      message: stores Secrets unencrypted
examples:
  pass: [flags: [--encryption-provider-config=/e.yaml]]
  fail: [flags: []]
---
id: apiserver-kubelet-certificates
title: The API server checks which kubelet it is talking to
severity: medium
controls: {NIST-800-53: [IA-3, SC-8, SC-23]}
rationale: Otherwise whoever sits between them can read logs and shells, and answer in a kubelet's place.
remedy: Give kubelets serving certificates from the cluster's CA (serverTLSBootstrap), then set --kubelet-certificate-authority.
forEach:
  resources: [kube-apiserver]
  checks:
    - field: flags.kubelet-certificate-authority
      expression: value != null && value != ''
      message: accepts any kubelet's certificate
examples:
  pass: [flags: [--kubelet-certificate-authority=/ca.crt]]
  fail: [flags: []]
---
id: apiserver-etcd-tls
title: The API server reaches etcd over TLS
severity: high
controls: {NIST-800-53: [SC-8, SC-8(1)]}
rationale: Everything in the cluster, Secrets included, crosses this connection.
remedy: Use https in --etcd-servers, with --etcd-cafile, --etcd-certfile and --etcd-keyfile.
forEach:
  resources: [kube-apiserver]
  checks:
    - field: flags.etcd-servers
      expression: >-
        value == null || value.split(',').all(url, url.matches('^(https|unixs?)://'))
      message: reaches etcd in plain text
    - field: flags.etcd-servers-overrides
      expression: value == null || !value.contains('http://')
      message: reaches the etcd of some resources in plain text
examples:
  pass: [flags: ["--etcd-servers=https://192.0.2.1:2379"]]
  fail:
    - flags: ["--etcd-servers=http://192.0.2.1:2379"]
    - flags: ["--etcd-servers=http://127.0.0.1:2379"]
    - flags: ["--etcd-servers=https://192.0.2.1:2379", "--etcd-servers-overrides=/events#http://192.0.2.2:2379"]
---
id: apiserver-tls
title: The API server offers only sound TLS
severity: medium
controls: {NIST-800-53: [SC-8, SC-13]}
rationale: Old versions and weak ciphers let an eavesdropper recover tokens.
remedy: Remove --tls-min-version, or set it to VersionTLS12 or later. Keep only ECDHE suites with GCM or ChaCha20 in --tls-cipher-suites.
forEach:
  resources: [kube-apiserver]
  checks:
    - field: flags.tls-min-version
      expression: "!(value in ['VersionTLS10', 'VersionTLS11'])"
      message: accepts TLS before 1.2
    - field: flags.tls-cipher-suites
      expression: value == null || !value.split(',').exists(suite, suite.matches('(_RC4_|_3DES_|_CBC_SHA256$|^TLS_RSA_)'))
      message: offers a weak cipher
examples:
  pass: [flags: []]
  fail: [flags: [--tls-min-version=VersionTLS10], flags: [--tls-cipher-suites=TLS_RSA_WITH_RC4_128_SHA]]
---
id: apiserver-profiling
title: The API server serves no profiles
severity: low
controls: {NIST-800-53: [CM-7]}
rationale: Profiles show the process's inner workings, and taking them slows it down.
remedy: Set --profiling=false.
forEach:
  resources: [kube-apiserver]
  checks:
    - field: flags.profiling
      expression: value != null && !bool(value)
      message: serves profiles
examples:
  pass: [flags: [--profiling=false]]
  fail: [flags: [], flags: [--profiling]]
---
id: controller-own-accounts
title: Each controller has only its own rights
severity: medium
controls: {NIST-800-53: [AC-6]}
rationale: Otherwise all controllers act as one identity that needs the rights of them all, and the audit log cannot tell them apart.
remedy: Set --use-service-account-credentials=true.
forEach:
  resources: [kube-controller-manager]
  checks:
    - field: flags.use-service-account-credentials
      expression: value != null && bool(value)
      message: runs all controllers as one identity
examples:
  pass: [flags: [--use-service-account-credentials]]
  fail: [flags: []]
---
id: controller-profiling
title: The controller manager serves no profiles
severity: low
controls: {NIST-800-53: [CM-7]}
rationale: Profiles show the process's inner workings, and taking them slows it down.
remedy: Set --profiling=false.
forEach:
  resources: [kube-controller-manager]
  checks:
    - field: flags.profiling
      expression: value != null && !bool(value)
      message: serves profiles
examples:
  pass: [flags: [--profiling=false]]
  fail: [flags: []]
---
id: scheduler-profiling
title: The scheduler serves no profiles
severity: low
controls: {NIST-800-53: [CM-7]}
rationale: Profiles show the process's inner workings, and taking them slows it down.
remedy: Set --profiling=false, or enableProfiling to false in its configuration.
forEach:
  resources: [kube-scheduler]
  manualWhen: "'config' in object.flags"
  manualReason: its settings are in the file that --config names
  checks:
    - field: flags.profiling
      expression: value != null && !bool(value)
      message: serves profiles
examples:
  pass: [flags: [--profiling=false]]
  fail: [flags: []]
---
id: etcd-client-certificates
title: etcd admits only clients with a certificate
severity: high
controls: {NIST-800-53: [AC-3, IA-3, SC-8]}
rationale: Whoever can write to etcd owns the cluster, past all of Kubernetes' checks.
remedy: Set --client-cert-auth=true and --trusted-ca-file, and listen only on https.
forEach:
  resources: [etcd]
  manualWhen: "'config-file' in object.flags"
  manualReason: its settings are in the file that --config-file names
  checks:
    - field: flags.client-cert-auth
      expression: value != null && bool(value) || object.flags[?'trusted-ca-file'].orValue('') != ''
      message: admits clients without a certificate
    - field: flags.listen-client-urls
      expression: value != null && !value.contains('http://')
      message: listens in plain text
    - field: flags.listen-client-http-urls
      expression: value == null || !value.contains('http://')
      message: serves its HTTP API in plain text
    - field: flags.auto-tls
      expression: value == null || !bool(value) || 'cert-file' in object.flags
      message: makes its own certificate, and asks clients for none
examples:
  pass: [flags: [--client-cert-auth=true, "--listen-client-urls=https://192.0.2.1:2379"]]
  fail:
    - flags: [&https "--listen-client-urls=https://192.0.2.1:2379"]
    - flags: [--client-cert-auth, "--listen-client-urls=http://192.0.2.1:2379"]
    - flags: [*https, --trusted-ca-file=]
    - flags: [*https, --client-cert-auth, --auto-tls]
    - flags: [*https, --client-cert-auth, "--listen-client-http-urls=http://192.0.2.1:2382"]
---
id: etcd-peer-certificates
title: etcd admits only peers with a certificate
severity: high
controls: {NIST-800-53: [IA-3, SC-8]}
rationale: A false member gets a copy of all the data.
remedy: Set --peer-client-cert-auth=true and --peer-trusted-ca-file, remove --peer-auto-tls, and listen for peers only on https.
forEach:
  resources: [etcd]
  manualWhen: "'config-file' in object.flags"
  manualReason: its settings are in the file that --config-file names
  checks:
    - field: flags.peer-client-cert-auth
      expression: value != null && bool(value) || object.flags[?'peer-trusted-ca-file'].orValue('') != ''
      message: admits peers without a certificate
    - field: flags.peer-auto-tls
      expression: value == null || !bool(value)
      message: makes its own peer certificates
    - field: flags.listen-peer-urls
      expression: value == null || !value.contains('http://')
      message: listens for peers in plain text
examples:
  pass: [flags: [--peer-client-cert-auth=true]]
  fail:
    - flags: []
    - flags: [--peer-client-cert-auth=true, --peer-auto-tls=true]
    - flags: [--peer-client-cert-auth=true, "--listen-peer-urls=http://192.0.2.1:2380"]
