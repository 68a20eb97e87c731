# Forwarding, reverse-path filtering, user namespaces and SCTP are left alone: pod networks and pods need them.
id: node-kernel-address-randomization
title: Programs' addresses are randomized
severity: medium
controls: {NIST-800-53: [SI-16]}
rationale: Fixed addresses make a memory bug easy to exploit.
remedy: Set kernel.randomize_va_space = 2 in /etc/sysctl.d.
node:
  sysctl: {name: kernel.randomize_va_space, allowed: "2", defaultIsAllowed: true}
  fix: {path: /etc/sysctl.d/99-zz-stanchion-address-randomization.conf, contents: kernel.randomize_va_space = 2}
examples:
  pass:
    - /etc/sysctl.d/50-site.conf: kernel.randomize_va_space = 2
    - /proc/sys/kernel/randomize_va_space: "2"
  fail:
    - /etc/sysctl.conf: kernel.randomize_va_space = 0
    - /proc/sys/kernel/randomize_va_space: "0"
---
id: node-kernel-pointers
title: The kernel hides its addresses
severity: medium
controls: {NIST-800-53: [SI-16, SC-30]}
rationale: They are the first thing that an exploit from a container needs.
remedy: Set kernel.kptr_restrict = 1 in /etc/sysctl.d.
node:
  sysctl: {name: kernel.kptr_restrict, allowed: "1|2"}
  fix: {path: /etc/sysctl.d/99-zz-stanchion-pointers.conf, contents: kernel.kptr_restrict = 1}
examples:
  pass:
    - /etc/sysctl.d/50-site.conf: kernel.kptr_restrict = 1
    - /proc/sys/kernel/kptr_restrict: "1"
  fail:
    - /etc/sysctl.conf: kernel.kptr_restrict = 0
    - /proc/sys/kernel/kptr_restrict: "0"
---
id: node-kernel-log
title: Only root reads the kernel's log
severity: low
controls: {NIST-800-53: [AC-3, SI-11]}
rationale: The log is shared by all containers, and shows addresses and other pods' activity.
remedy: Set kernel.dmesg_restrict = 1 in /etc/sysctl.d.
node:
  sysctl: {name: kernel.dmesg_restrict, allowed: "1"}
  fix: {path: /etc/sysctl.d/99-zz-stanchion-log.conf, contents: kernel.dmesg_restrict = 1}
examples:
  pass:
    - /etc/sysctl.d/50-site.conf: kernel.dmesg_restrict = 1
    - /proc/sys/kernel/dmesg_restrict: "1"
  fail:
    - /etc/sysctl.conf: kernel.dmesg_restrict = 0
    - /proc/sys/kernel/dmesg_restrict: "0"
---
id: node-kernel-bpf
title: Only privileged processes load BPF programs
severity: medium
controls: {NIST-800-53: [AC-6, CM-7]}
rationale: BPF's verifier has been a steady source of escapes. Network plugins are privileged, and keep working.
remedy: Set kernel.unprivileged_bpf_disabled = 1 in /etc/sysctl.d.
node:
  sysctl: {name: kernel.unprivileged_bpf_disabled, allowed: "1|2"}
  fix: {path: /etc/sysctl.d/99-zz-stanchion-bpf.conf, contents: kernel.unprivileged_bpf_disabled = 1}
examples:
  pass:
    - /etc/sysctl.d/50-site.conf: kernel.unprivileged_bpf_disabled = 1
    - /proc/sys/kernel/unprivileged_bpf_disabled: "1"
  fail:
    - /etc/sysctl.conf: kernel.unprivileged_bpf_disabled = 0
    - /proc/sys/kernel/unprivileged_bpf_disabled: "0"
---
id: node-kernel-ptrace
title: A process can debug only its own children
severity: low
controls: {NIST-800-53: [AC-6, SC-39]}
rationale: Otherwise one broken process can read the memory of all others of its user.
remedy: Set kernel.yama.ptrace_scope = 1 in /etc/sysctl.d.
node:
  sysctl: {name: kernel.yama.ptrace_scope, allowed: "[123]"}
  fix: {path: /etc/sysctl.d/99-zz-stanchion-ptrace.conf, contents: kernel.yama.ptrace_scope = 1}
examples:
  pass:
    - /etc/sysctl.d/50-site.conf: kernel.yama.ptrace_scope = 1
    - /proc/sys/kernel/yama/ptrace_scope: "1"
  fail:
    - /etc/sysctl.conf: kernel.yama.ptrace_scope = 0
    - /proc/sys/kernel/yama/ptrace_scope: "0"
---
id: node-kernel-symlinks
title: Links in shared folders cannot misdirect root
severity: medium
controls: {NIST-800-53: [AC-3, AC-6]}
rationale: A link planted in /tmp can make a privileged program write anywhere.
remedy: Set fs.protected_symlinks = 1 in /etc/sysctl.d.
node:
  sysctl: {name: fs.protected_symlinks, allowed: "1"}
  fix: {path: /etc/sysctl.d/99-zz-stanchion-symlinks.conf, contents: fs.protected_symlinks = 1}
examples:
  pass:
    - /etc/sysctl.d/50-site.conf: fs.protected_symlinks = 1
    - /proc/sys/fs/protected_symlinks: "1"
  fail:
    - /etc/sysctl.conf: fs.protected_symlinks = 0
    - /proc/sys/fs/protected_symlinks: "0"
---
id: node-kernel-hardlinks
title: Users cannot link to files that are not theirs
severity: medium
controls: {NIST-800-53: [AC-3, AC-6]}
rationale: A hard link keeps a flawed set-user-ID program alive after it is patched.
remedy: Set fs.protected_hardlinks = 1 in /etc/sysctl.d.
node:
  sysctl: {name: fs.protected_hardlinks, allowed: "1"}
  fix: {path: /etc/sysctl.d/99-zz-stanchion-hardlinks.conf, contents: fs.protected_hardlinks = 1}
examples:
  pass:
    - /etc/sysctl.d/50-site.conf: fs.protected_hardlinks = 1
    - /proc/sys/fs/protected_hardlinks: "1"
  fail:
    - /etc/sysctl.conf: fs.protected_hardlinks = 0
    - /proc/sys/fs/protected_hardlinks: "0"
---
id: node-kernel-core-dumps
title: Privileged programs leave no readable core dumps
severity: low
controls: {NIST-800-53: [SI-11, SC-4]}
rationale: Their memory holds keys and passwords.
remedy: Set fs.suid_dumpable = 0 in /etc/sysctl.d.
node:
  sysctl: {name: fs.suid_dumpable, allowed: "0|2", defaultIsAllowed: true}
  fix: {path: /etc/sysctl.d/99-zz-stanchion-core-dumps.conf, contents: fs.suid_dumpable = 0}
examples:
  pass:
    - /etc/sysctl.d/50-site.conf: fs.suid_dumpable = 0
    - /proc/sys/fs/suid_dumpable: "0"
  fail:
    - /etc/sysctl.conf: fs.suid_dumpable = 1
    - /proc/sys/fs/suid_dumpable: "1"
---
id: node-kernel-syn-cookies
title: The node withstands a flood of half-open connections
severity: low
controls: {NIST-800-53: [SC-5]}
rationale: Without SYN cookies a small flood closes the kubelet's port and sshd's.
remedy: Set net.ipv4.tcp_syncookies = 1 in /etc/sysctl.d.
node:
  sysctl: {name: net.ipv4.tcp_syncookies, allowed: "1|2", defaultIsAllowed: true}
  fix: {path: /etc/sysctl.d/99-zz-stanchion-syn-cookies.conf, contents: net.ipv4.tcp_syncookies = 1}
examples:
  pass:
    - /etc/sysctl.d/50-site.conf: net.ipv4.tcp_syncookies = 1
    - /proc/sys/net/ipv4/tcp_syncookies: "1"
  fail:
    - /etc/sysctl.conf: net.ipv4.tcp_syncookies = 0
    - /proc/sys/net/ipv4/tcp_syncookies: "0"
---
id: node-kernel-redirects
title: While it forwards packets, the node takes no IPv4 routes from ICMP redirects
severity: low
controls: {NIST-800-53: [SC-7, SC-5]}
rationale: A neighbour could send the node's traffic through itself.
remedy: Set net.ipv4.conf.all.accept_redirects = 0 in /etc/sysctl.d.
node:
  sysctl: {name: net.ipv4.conf.all.accept_redirects, allowed: "0"}
  fix: {path: /etc/sysctl.d/99-zz-stanchion-redirects.conf, contents: net.ipv4.conf.all.accept_redirects = 0}
examples:
  pass:
    - /etc/sysctl.d/50-site.conf: net.ipv4.conf.all.accept_redirects = 0
    - /proc/sys/net/ipv4/conf/all/accept_redirects: "0"
  fail:
    - /etc/sysctl.conf: net.ipv4.conf.all.accept_redirects = 1
    - /proc/sys/net/ipv4/conf/all/accept_redirects: "1"
---
id: node-kernel-source-routes
title: IPv4 packets cannot choose their own route
severity: low
controls: {NIST-800-53: [SC-7]}
rationale: A node forwards packets, so a source route could carry one round a firewall.
remedy: Set net.ipv4.conf.all.accept_source_route = 0 in /etc/sysctl.d.
node:
  sysctl: {name: net.ipv4.conf.all.accept_source_route, allowed: "0", defaultIsAllowed: true}
  fix: {path: /etc/sysctl.d/99-zz-stanchion-source-routes.conf, contents: net.ipv4.conf.all.accept_source_route = 0}
examples:
  pass:
    - /etc/sysctl.d/50-site.conf: net.ipv4.conf.all.accept_source_route = 0
    - /proc/sys/net/ipv4/conf/all/accept_source_route: "0"
  fail:
    - /etc/sysctl.conf: net.ipv4.conf.all.accept_source_route = 1
    - /proc/sys/net/ipv4/conf/all/accept_source_route: "1"
---
id: node-kernel-settings-in-force
title: The running kernel has the settings that its files give
severity: medium
controls: {NIST-800-53: [CM-6]}
rationale: The other kernel rules read what the next boot will set. This one finds what was changed by hand, or still waits for that boot.
remedy: Run sysctl --system, or reboot. If it comes back, find what changes the value.
node:
  sysctlsInForce: true
examples:
  pass:
    - {/proc/sys/kernel/ostype: Linux, /etc/sysctl.conf: kernel.kptr_restrict = 1, /proc/sys/kernel/kptr_restrict: "1"}
  fail:
    - {/proc/sys/kernel/ostype: Linux, /etc/sysctl.conf: kernel.kptr_restrict = 1, /proc/sys/kernel/kptr_restrict: "0"}
---
id: node-kernel-dccp
title: A pod cannot make the kernel load DCCP
severity: low
controls: {NIST-800-53: [CM-7]}
rationale: Opening one socket loads this little-used protocol, which has had several flaws that give root.
remedy: Add "install dccp /bin/false" to a file in /etc/modprobe.d, and remove any other install or softdep line for it.
node:
  blockedModule: dccp
  fix: {path: /etc/modprobe.d/stanchion-dccp.conf, contents: install dccp /bin/false}
examples:
  pass:
    - /etc/modprobe.d/site.conf: install dccp /bin/true
  fail:
    - /etc/modprobe.d/site.conf: "# install dccp /bin/true"
    - /usr/lib/modprobe.d/vendor.conf: install dccp /bin/true; modprobe --ignore-install dccp
---
id: node-kernel-rds
title: A pod cannot make the kernel load RDS
severity: low
controls: {NIST-800-53: [CM-7]}
rationale: Opening one socket loads this protocol for database clusters, which has had several flaws that give root.
remedy: Add "install rds /bin/false" to a file in /etc/modprobe.d, and remove any other install or softdep line for it.
node:
  blockedModule: rds
  fix: {path: /etc/modprobe.d/stanchion-rds.conf, contents: install rds /bin/false}
examples:
  pass:
    - /etc/modprobe.d/site.conf: install rds /bin/true
  fail:
    - /etc/modprobe.d/site.conf: "# install rds /bin/true"
    - /usr/lib/modprobe.d/vendor.conf: install rds /bin/true; modprobe --ignore-install rds
