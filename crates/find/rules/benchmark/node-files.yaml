# A name with $ is a place that is found from the node's processes and units. A rule applies where any of its files exists.
id: node-kubelet-config
title: Only root can change the kubelet's configuration
severity: high
controls: {NIST-800-53: [AC-3, AC-6, CM-5]}
rationale: Whoever can edit it can open the kubelet's API to anyone.
remedy: Make root their owner, and take away what goes beyond mode 0755 with chmod.
node:
  files:
    paths:
      - $kubelet-config
    maxMode: 0755
    owner: 0
examples:
  pass:
    - /var/lib/kubelet/config.yaml: {mode: 0644}
  fail:
    - /var/lib/kubelet/config.yaml: {mode: 0666}
    - /var/lib/kubelet/config.yaml: {mode: 0644, owner: 1000}
    - /var/snap/microk8s/current/args/kubelet: {mode: 0666}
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
      - $service-files
      - /usr/lib/systemd/system/kubelet.service
      - /usr/lib/systemd/system/kubelet.service.d/*.conf
      - /usr/lib/systemd/system/containerd.service
      - /usr/lib/systemd/system/crio.service
      - /etc/systemd/system/k3s*.service
      - /etc/systemd/system/k3s*.service.env
      - /etc/init.d/k[03]s*
      - /etc/init.d/kubelet
    maxMode: 0755
    owner: 0
examples:
  pass:
    - /etc/systemd/system/kubelet.service.d/10-kubeadm.conf: {mode: 0644}
  fail:
    - /etc/systemd/system/kubelet.service.d/10-kubeadm.conf: {mode: 0664}
    - /etc/systemd/system/kubelet.service.d/10-kubeadm.conf: {mode: 0644, owner: 1000}
    - /usr/local/lib/systemd/system/rke2-server.service: {mode: 0666}
---
id: node-admin-credentials
title: Only root can read the control plane's kubeconfigs
severity: high
controls: {NIST-800-53: [AC-3, IA-5, SC-12]}
rationale: Each holds a key with wide rights over the cluster, which cannot be revoked.
remedy: >-
  Make root their owner, and take away what goes beyond mode 0600 with chmod. Where a component runs as a user of its
  own and must read the file, as on k0s, record that as an exception.
node:
  files:
    paths:
      - $control-plane-kubeconfigs
      - $rancher-data/server/cred/*.kubeconfig
      - $k0s-data/pki/*.conf
      - /etc/kubernetes/admin.conf
      - /etc/kubernetes/super-admin.conf
      - /etc/kubernetes/controller-manager.conf
      - /etc/kubernetes/scheduler.conf
      - /etc/rancher/k3s/k3s.yaml
      - /etc/rancher/rke2/rke2.yaml
      - /root/.kube/config
      - /var/snap/microk8s/current/credentials/client.config
      - /var/snap/microk8s/current/credentials/controller.config
      - /var/snap/microk8s/current/credentials/scheduler.config
      - /etc/srv/kubernetes/*/kubeconfig
      - /etc/kubernetes/static-pod-resources/kube-apiserver-certs/secrets/node-kubeconfigs/*.kubeconfig
    maxMode: 0600
    owner: 0
examples:
  pass:
    - /etc/kubernetes/admin.conf: {mode: 0600}
  fail:
    - /etc/kubernetes/admin.conf: {mode: 0644}
    - /etc/kubernetes/admin.conf: {mode: 0600, owner: 1000}
    - /var/lib/k0s/pki/admin.conf: {mode: 0644}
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
      - $kubelet-kubeconfig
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
      - $kubelet-keys
    maxMode: 0600
    owner: 0
examples:
  pass:
    - /var/lib/kubelet/pki/kubelet.key: {mode: 0600}
  fail:
    - /var/lib/kubelet/pki/kubelet.key: {mode: 0644}
    - /var/lib/kubelet/pki/kubelet.key: {mode: 0600, owner: 1000}
    - /var/lib/kubelet/kubeconfig: {text: "users: [{name: node, user: {client-key-data: a2V5}}]", mode: 0644}
---
id: node-pki-keys
title: Only root can read the cluster's private keys
severity: high
controls: {NIST-800-53: [AC-3, IA-5, SC-12]}
rationale: The CA's key makes an administrator of whoever reads it.
remedy: >-
  Make root their owner, and take away what goes beyond mode 0600 with chmod. Where a component runs as a user of its
  own and must read the file, as on k0s, record that as an exception.
node:
  files:
    paths:
      - $control-plane-keys
      - $rancher-data/server/tls/**/*.key
      - $rancher-data/server/token
      - $rancher-data/server/cred/encryption-config.json
      - $k0s-data/pki/**/*.key
      - /etc/kubernetes/pki/**/*.key
      - /etc/kubernetes/certs/*.key
      - /etc/kubernetes/ssl/**/*.key
      - /etc/kubernetes/ssl/*-key.pem
      - /etc/srv/kubernetes/pki/*.key
      - /etc/kubernetes/static-pod-resources/**/*.key
      - /var/snap/microk8s/current/certs/*.key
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
      - $kubelet-certificates
      - $control-plane-certificates
      - $rancher-data/server/tls/**/
      - $rancher-data/server/tls/**/*.crt
      - $rancher-data/agent/*.crt
      - $k0s-data/pki/**/
      - $k0s-data/pki/**/*.crt
      - /etc/kubernetes/*.crt
      - /etc/kubernetes/pki/**/
      - /etc/kubernetes/pki/**/*.crt
      - /etc/kubernetes/pki/*.pub
      - /etc/kubernetes/certs/
      - /etc/kubernetes/certs/*.crt
      - /etc/srv/kubernetes/pki/*.crt
      - /etc/kubernetes/static-pod-resources/**/*.crt
      - /var/snap/microk8s/current/certs/
      - /var/snap/microk8s/current/certs/*.crt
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
      - $static-pods
      - $static-pods/*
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
      - $etcd-data/member/
      - $rancher-data/server/db/
      - $k0s-data/etcd/
      - $k0s-data/db/
      - /var/lib/etcd/member/
      - /var/lib/etcd/*/member/
      - /var/snap/microk8s/common/var/run/etcd/member/
      - /var/snap/microk8s/current/var/kubernetes/backend/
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
      - $runtime-config
      - $rancher-data/agent/etc/containerd/**/*
      - /etc/containerd/*.toml
      - /etc/crio/crio.conf
      - /etc/crio/crio.conf.d/*
      - /etc/containers/*.conf
      - /etc/containers/policy.json
      - /etc/docker/daemon.json
      - /etc/containerd/*.d/**/*
      - /etc/containers/registries.conf.d/*
      - /etc/containers/registries.d/*
      - /etc/rancher/*/registries.yaml
      - /etc/k0s/containerd.toml
      - /etc/k0s/containerd.d/**/*
      - /run/k0s/containerd-cri.toml
      - /var/snap/microk8s/current/args/containerd*
      - /var/snap/microk8s/current/args/certs.d/**/*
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
remedy: Make root their owner, and take away what goes beyond mode 0775 with chmod. Give no access to a group that has members.
node:
  files:
    paths:
      - $runtime-socket
      - /run/containerd/containerd.sock
      - /run/k3s/containerd/containerd.sock
      - /run/crio/crio.sock
      - /run/docker.sock
      - /run/cri-dockerd.sock
      - /run/k0s/containerd.sock
      - /var/snap/microk8s/common/run/containerd.sock
    maxMode: 0775
    owner: 0
    emptyGroup: true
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
      - $cni-config
      - $cni-config/**/*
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
remedy: Make root their owner, and take away what goes beyond mode 0755 with chmod.
node:
  files:
    paths:
      - /etc/passwd
      - /etc/group
      - /etc/sudoers
      - /etc/sudoers.d/*
      - /etc/shadow
      - /etc/gshadow
    maxMode: 0755
    owner: 0
examples:
  pass:
    - /etc/passwd: {mode: 0644}
  fail:
    - /etc/passwd: {mode: 0666}
    - /etc/passwd: {mode: 0644, owner: 1000}
    - /etc/shadow: {mode: 0660}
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
      - $kubelet-folders
      - $sshd-folders
      - $rancher-data/
      - $rancher-data/agent/
      - $rancher-data/agent/etc/**/
      - $rancher-data/server/
      - $rancher-data/server/manifests/
      - $k0s-data/
      - $k0s-data/manifests/
      - /etc/kubernetes/
      - /etc/ssh/
      - /etc/ssh/sshd_config.d/
      - /etc/sudoers.d/
      - /etc/systemd/system/kubelet.service.d/
      - /usr/lib/systemd/system/kubelet.service.d/
      - /etc/
      - /etc/systemd/system/
      - /etc/sysctl.d/
      - /etc/modprobe.d/
      - /etc/containerd/**/
      - /etc/crio/**/
      - /etc/rancher/k3s/**/
      - /etc/rancher/rke2/**/
      - /etc/k0s/**/
      - /var/lib/kubelet/
      - /usr/etc/ssh/**/
      - /var/snap/microk8s/current/args/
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
    - /etc/rancher/k3s/config.yaml.d/: {mode: 0777}
---
id: node-password-hashes
title: Password hashes are closed to other users
severity: high
controls: {NIST-800-53: [AC-3, IA-5(1)]}
rationale: A hash that can be read can be guessed at leisure.
remedy: Make root their owner, and take away what goes beyond mode 0640 with chmod. Give no access to a group that has members.
node:
  files:
    paths:
      - /etc/shadow
      - /etc/shadow-
      - /etc/gshadow
      - /etc/gshadow-
      - /etc/security/opasswd
      - /var/backups/*shadow.bak
    maxMode: 0640
    owner: 0
    emptyGroup: true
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
remedy: Make root their owner, and take away what goes beyond mode 0755 with chmod.
node:
  files:
    paths:
      - $sshd-config
      - /etc/ssh/sshd_config
      - /etc/ssh/sshd_config.d/*.conf
      - /usr/etc/ssh/sshd_config
      - /usr/etc/ssh/sshd_config.d/*.conf
    maxMode: 0755
    owner: 0
examples:
  pass:
    - /etc/ssh/sshd_config: {mode: 0600}
  fail:
    - /etc/ssh/sshd_config: {mode: 0666}
    - /etc/ssh/sshd_config: {mode: 0600, owner: 1000}
    - {/etc/ssh/sshd_config: Include /srv/ssh.conf, /srv/ssh.conf: {mode: 0666}}
---
id: node-ssh-host-keys
title: The SSH host keys are closed to other users
severity: high
controls: {NIST-800-53: [AC-3, IA-5, SC-12]}
rationale: With them anyone can pose as the node to its administrators.
remedy: Make root their owner, and take away what goes beyond mode 0640 with chmod. Give no access to a group that has members.
node:
  files:
    paths:
      - $sshd-host-keys
      - /etc/ssh/ssh_host_*_key
    maxMode: 0640
    owner: 0
    emptyGroup: true
examples:
  pass:
    - /etc/ssh/ssh_host_ed25519_key: {mode: 0600}
  fail:
    - /etc/ssh/ssh_host_ed25519_key: {mode: 0644}
    - /etc/ssh/ssh_host_ed25519_key: {mode: 0600, owner: 1000}
    - {/etc/ssh/sshd_config: HostKey /srv/host, /srv/host: {mode: 0644}}
---
id: node-scheduled-jobs
title: Only root can change the system's scheduled jobs
severity: medium
controls: {NIST-800-53: [AC-3, AC-6, CM-5]}
rationale: cron and systemd run these as root.
remedy: Make root their owner, and take away what goes beyond mode 0755 with chmod.
node:
  files:
    paths:
      - /etc/crontab
      - /etc/anacrontab
      - /etc/cron.*/
      - /etc/cron.d/*
      - /etc/cron.*ly/*
      - /var/spool/cron/root
      - /var/spool/cron/*tabs/root
      - /etc/systemd/system/*.timer
    maxMode: 0755
    owner: 0
examples:
  pass:
    - /etc/crontab: {mode: 0644}
  fail:
    - /etc/crontab: {mode: 0666}
    - /etc/crontab: {mode: 0644, owner: 1000}
    - /etc/cron.weekly/clean: {mode: 0777}
    - /etc/cron.daily/: {mode: 0777}
