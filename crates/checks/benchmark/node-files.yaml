# Paths are those of kubeadm, k3s, RKE2 and the large providers. A rule applies where any of its files exists.
id: node-kubelet-config
title: Only root can change the kubelet's configuration
severity: high
controls: {NIST-800-53: [AC-3, AC-6, CM-5]}
rationale: Whoever can edit it can open the kubelet's API to anyone.
remedy: Make root their owner, and take away what goes beyond mode 0755 with chmod.
node:
  files:
    paths:
      - /var/lib/kubelet/config.yaml
      - /var/lib/kubelet/kubeadm-flags.env
      - /etc/kubernetes/kubelet/*.json
      - /etc/kubernetes/kubelet-config.yaml
      - /etc/default/kubelet
      - /etc/sysconfig/kubelet
      - /etc/rancher/k3s/config.yaml
      - /etc/rancher/rke2/config.yaml
      - /home/kubernetes/kubelet-config.yaml
    maxMode: 0755
    owner: 0
examples:
  pass:
    - /var/lib/kubelet/config.yaml: {mode: 0644}
  fail:
    - /var/lib/kubelet/config.yaml: {mode: 0666}
    - /var/lib/kubelet/config.yaml: {mode: 0644, owner: 1000}
---
id: node-service-units
title: Only root can change how the kubelet and the runtime start
severity: high
controls: {NIST-800-53: [AC-3, AC-6, CM-5]}
rationale: These files name commands that run as root at each boot.
remedy: Make root their owner, and take away what goes beyond mode 0755 with chmod.
node:
  files:
    paths:
      - /etc/systemd/system/kubelet.service
      - /etc/systemd/system/kubelet.service.d/*.conf
      - /usr/lib/systemd/system/kubelet.service
      - /usr/lib/systemd/system/kubelet.service.d/*.conf
      - /etc/systemd/system/containerd.service
      - /usr/lib/systemd/system/containerd.service
      - /usr/lib/systemd/system/crio.service
      - /etc/systemd/system/k3s*.service
    maxMode: 0755
    owner: 0
examples:
  pass:
    - /etc/systemd/system/kubelet.service.d/10-kubeadm.conf: {mode: 0644}
  fail:
    - /etc/systemd/system/kubelet.service.d/10-kubeadm.conf: {mode: 0664}
    - /etc/systemd/system/kubelet.service.d/10-kubeadm.conf: {mode: 0644, owner: 1000}
---
id: node-admin-credentials
title: Only root can read the control plane's kubeconfigs
severity: high
controls: {NIST-800-53: [AC-3, IA-5, SC-12]}
rationale: Each holds a key with wide rights over the cluster, which cannot be revoked.
remedy: Make root their owner, and take away what goes beyond mode 0600 with chmod.
node:
  files:
    paths:
      - /etc/kubernetes/admin.conf
      - /etc/kubernetes/super-admin.conf
      - /etc/kubernetes/controller-manager.conf
      - /etc/kubernetes/scheduler.conf
      - /etc/rancher/k3s/k3s.yaml
      - /etc/rancher/rke2/rke2.yaml
      - /root/.kube/config
    maxMode: 0600
    owner: 0
examples:
  pass:
    - /etc/kubernetes/admin.conf: {mode: 0600}
  fail:
    - /etc/kubernetes/admin.conf: {mode: 0644}
    - /etc/kubernetes/admin.conf: {mode: 0600, owner: 1000}
---
id: node-kubelet-kubeconfig
title: Only root can change the kubelet's kubeconfig
severity: high
controls: {NIST-800-53: [AC-3, AC-6, CM-5]}
rationale: Whoever can edit it can point the node at another API server, which may then run anything on it.
remedy: Make root their owner, and take away what goes beyond mode 0755 with chmod.
node:
  files:
    paths:
      - /etc/kubernetes/kubelet.conf
      - /etc/kubernetes/bootstrap-kubelet.conf
      - /etc/kubernetes/kubeconfig
      - /var/lib/kubelet/kubeconfig
      - /var/lib/rancher/k3s/agent/*.kubeconfig
    maxMode: 0755
    owner: 0
examples:
  pass:
    - /etc/kubernetes/kubelet.conf: {mode: 0600}
  fail:
    - /etc/kubernetes/kubelet.conf: {mode: 0666}
    - /etc/kubernetes/kubelet.conf: {mode: 0600, owner: 1000}
---
id: node-kubelet-keys
title: Only root can read the kubelet's keys
severity: high
controls: {NIST-800-53: [AC-3, IA-5, SC-12]}
rationale: With them anyone can act as the node, and read the Secrets of its pods.
remedy: Make root their owner, and take away what goes beyond mode 0600 with chmod.
node:
  files:
    paths:
      - /var/lib/kubelet/pki/*.key
      - /var/lib/kubelet/pki/kubelet-*.pem
      - /var/lib/rancher/k3s/agent/*.key
    maxMode: 0600
    owner: 0
examples:
  pass:
    - /var/lib/kubelet/pki/kubelet.key: {mode: 0600}
  fail:
    - /var/lib/kubelet/pki/kubelet.key: {mode: 0644}
    - /var/lib/kubelet/pki/kubelet.key: {mode: 0600, owner: 1000}
---
id: node-pki-keys
title: Only root can read the cluster's private keys
severity: high
controls: {NIST-800-53: [AC-3, IA-5, SC-12]}
rationale: The CA's key makes an administrator of whoever reads it.
remedy: Make root their owner, and take away what goes beyond mode 0600 with chmod.
node:
  files:
    paths:
      - /etc/kubernetes/pki/*.key
      - /etc/kubernetes/pki/etcd/*.key
      - /var/lib/rancher/k3s/server/tls/*.key
      - /var/lib/rancher/rke2/server/tls/*.key
    maxMode: 0600
    owner: 0
examples:
  pass:
    - /etc/kubernetes/pki/ca.key: {mode: 0600}
  fail:
    - /etc/kubernetes/pki/ca.key: {mode: 0640}
    - /etc/kubernetes/pki/ca.key: {mode: 0600, owner: 1000}
---
id: node-pki-certificates
title: Only root can change the cluster's certificates
severity: medium
controls: {NIST-800-53: [CM-5, SC-17]}
rationale: Replacing a CA's certificate makes the node trust an intruder's.
remedy: Make root their owner, and take away what goes beyond mode 0755 with chmod.
node:
  files:
    paths:
      - /etc/kubernetes/pki/
      - /etc/kubernetes/pki/*.crt
      - /etc/kubernetes/pki/etcd/*.crt
      - /etc/kubernetes/certs/*.crt
      - /var/lib/kubelet/pki/*.crt
    maxMode: 0755
    owner: 0
examples:
  pass:
    - /etc/kubernetes/pki/ca.crt: {mode: 0644}
  fail:
    - /etc/kubernetes/pki/ca.crt: {mode: 0666}
    - /etc/kubernetes/pki/ca.crt: {mode: 0644, owner: 1000}
---
id: node-static-pods
title: Only root can add or change static pods
severity: high
controls: {NIST-800-53: [AC-3, AC-6, CM-5]}
rationale: The kubelet runs whatever is in this folder, privileged if asked, past all admission checks.
remedy: Make root their owner, and take away what goes beyond mode 0755 with chmod.
node:
  files:
    paths:
      - /etc/kubernetes/manifests/
      - /etc/kubernetes/manifests/*
    maxMode: 0755
    owner: 0
examples:
  pass:
    - /etc/kubernetes/manifests/etcd.yaml: {mode: 0600}
  fail:
    - /etc/kubernetes/manifests/etcd.yaml: {mode: 0666}
    - /etc/kubernetes/manifests/etcd.yaml: {mode: 0600, owner: 1000}
---
id: node-etcd-data
title: Only its owner can enter etcd's data
severity: high
controls: {NIST-800-53: [AC-3, SC-28]}
rationale: The files hold every object in the cluster, Secrets included.
remedy: Take away what goes beyond mode 0700 with chmod.
node:
  files:
    paths:
      - /var/lib/etcd/member/
      - /var/lib/rancher/k3s/server/db/
      - /var/lib/rancher/rke2/server/db/
    maxMode: 0700
examples:
  pass:
    - /var/lib/etcd/member/: {mode: 0700}
  fail:
    - /var/lib/etcd/member/: {mode: 0755}
---
id: node-runtime-config
title: Only root can change the container runtime's configuration
severity: high
controls: {NIST-800-53: [AC-3, AC-6, CM-5]}
rationale: It names the programs that start containers, and the registries that images come from.
remedy: Make root their owner, and take away what goes beyond mode 0755 with chmod.
node:
  files:
    paths:
      - /etc/containerd/*.toml
      - /etc/crio/crio.conf
      - /etc/crio/crio.conf.d/*
      - /etc/containers/*.conf
      - /etc/containers/policy.json
      - /etc/docker/daemon.json
    maxMode: 0755
    owner: 0
examples:
  pass:
    - /etc/containerd/config.toml: {mode: 0644}
  fail:
    - /etc/containerd/config.toml: {mode: 0666}
    - /etc/containerd/config.toml: {mode: 0644, owner: 1000}
---
id: node-runtime-socket
title: The container runtime's socket is closed to other users
severity: high
controls: {NIST-800-53: [AC-3, AC-6]}
rationale: Whoever can open it can start a privileged container.
remedy: Make root their owner, and take away what goes beyond mode 0775 with chmod.
node:
  files:
    paths:
      - /run/containerd/containerd.sock
      - /run/k3s/containerd/containerd.sock
      - /run/crio/crio.sock
      - /run/docker.sock
    maxMode: 0775
    owner: 0
examples:
  pass:
    - /run/containerd/containerd.sock: {mode: 0660}
  fail:
    - /run/containerd/containerd.sock: {mode: 0666}
    - /run/containerd/containerd.sock: {mode: 0660, owner: 1000}
---
id: node-network-config
title: Only root can change the pod network's configuration
severity: medium
controls: {NIST-800-53: [AC-3, AC-6, CM-5]}
rationale: It names programs that run as root for each new pod.
remedy: Make root their owner, and take away what goes beyond mode 0755 with chmod.
node:
  files:
    paths:
      - /etc/cni/net.d/
      - /etc/cni/net.d/*
      - /etc/kubernetes/cni/net.d/*
    maxMode: 0755
    owner: 0
examples:
  pass:
    - /etc/cni/net.d/10-bridge.conflist: {mode: 0644}
  fail:
    - /etc/cni/net.d/10-bridge.conflist: {mode: 0666}
    - /etc/cni/net.d/10-bridge.conflist: {mode: 0644, owner: 1000}
---
id: node-account-files
title: Only root can change accounts and groups
severity: high
controls: {NIST-800-53: [AC-2, AC-3]}
rationale: A line in these files makes anyone root.
remedy: Make root their owner, and take away what goes beyond mode 0644 with chmod.
node:
  files:
    paths:
      - /etc/passwd
      - /etc/group
      - /etc/sudoers
      - /etc/sudoers.d/*
    maxMode: 0644
    owner: 0
examples:
  pass:
    - /etc/passwd: {mode: 0644}
  fail:
    - /etc/passwd: {mode: 0666}
    - /etc/passwd: {mode: 0644, owner: 1000}
---
id: node-config-folders
title: Only root can add files to the folders that configure the node
severity: high
controls: {NIST-800-53: [AC-3, AC-6, CM-5]}
rationale: Whoever can write to such a folder can add a file to it or replace one, whatever the files' own modes.
remedy: Make root their owner, and take away what goes beyond mode 0755 with chmod.
node:
  files:
    paths:
      - /etc/kubernetes/
      - /etc/ssh/
      - /etc/ssh/sshd_config.d/
      - /etc/sudoers.d/
      - /etc/systemd/system/kubelet.service.d/
      - /usr/lib/systemd/system/kubelet.service.d/
    maxMode: 0755
    owner: 0
examples:
  pass:
    - /etc/sudoers.d/: {mode: 0750}
  fail:
    - /etc/kubernetes/: {mode: 0777}
    - /etc/ssh/sshd_config.d/: {mode: 0777}
    - /etc/sudoers.d/: {mode: 0777}
    - /etc/systemd/system/kubelet.service.d/: {mode: 0777}
    - /etc/sudoers.d/: {mode: 0750, owner: 1000}
---
id: node-password-hashes
title: Password hashes are closed to other users
severity: high
controls: {NIST-800-53: [AC-3, IA-5(1)]}
rationale: A hash that can be read can be guessed at leisure.
remedy: Make root their owner, and take away what goes beyond mode 0640 with chmod.
node:
  files:
    paths:
      - /etc/shadow
      - /etc/shadow-
      - /etc/gshadow
      - /etc/gshadow-
    maxMode: 0640
    owner: 0
examples:
  pass:
    - /etc/shadow: {mode: 0640}
  fail:
    - /etc/shadow: {mode: 0644}
    - /etc/shadow: {mode: 0640, owner: 1000}
---
id: node-ssh-config
title: Only root can change sshd's configuration
severity: high
controls: {NIST-800-53: [AC-3, AC-6, CM-5]}
rationale: Whoever can edit it decides who may sign in.
remedy: Make root their owner, and take away what goes beyond mode 0644 with chmod.
node:
  files:
    paths:
      - /etc/ssh/sshd_config
      - /etc/ssh/sshd_config.d/*.conf
    maxMode: 0644
    owner: 0
examples:
  pass:
    - /etc/ssh/sshd_config: {mode: 0600}
  fail:
    - /etc/ssh/sshd_config: {mode: 0666}
    - /etc/ssh/sshd_config: {mode: 0600, owner: 1000}
---
id: node-ssh-host-keys
title: The SSH host keys are closed to other users
severity: high
controls: {NIST-800-53: [AC-3, IA-5, SC-12]}
rationale: With them anyone can pose as the node to its administrators.
remedy: Make root their owner, and take away what goes beyond mode 0640 with chmod.
node:
  files:
    paths:
      - /etc/ssh/ssh_host_*_key
    maxMode: 0640
    owner: 0
examples:
  pass:
    - /etc/ssh/ssh_host_ed25519_key: {mode: 0600}
  fail:
    - /etc/ssh/ssh_host_ed25519_key: {mode: 0644}
    - /etc/ssh/ssh_host_ed25519_key: {mode: 0600, owner: 1000}
---
id: node-scheduled-jobs
title: Only root can change the system's scheduled jobs
severity: medium
controls: {NIST-800-53: [AC-3, AC-6, CM-5]}
rationale: cron runs these as root.
remedy: Make root their owner, and take away what goes beyond mode 0755 with chmod.
node:
  files:
    paths:
      - /etc/crontab
      - /etc/cron.d/
      - /etc/cron.d/*
      - /etc/cron.hourly/*
      - /etc/cron.daily/*
    maxMode: 0755
    owner: 0
examples:
  pass:
    - /etc/crontab: {mode: 0644}
  fail:
    - /etc/crontab: {mode: 0666}
    - /etc/crontab: {mode: 0644, owner: 1000}
