# Kubernetes' own roles are passed over, known by label and name since a copy keeps the label.
# So are aggregated ones, whose rules are reported where they are written.
id: rbac-wildcard-resources
title: Roles name the built-in resources that they grant
severity: high
controls: {NIST-800-53: [AC-3, AC-6]}
rationale: A wildcard over every API group, or over one of Kubernetes' own, also grants whatever is added later, Secrets and roles included.
remedy: List the API groups and resources that are needed.
forEach:
  resources: [rbac.authorization.k8s.io/v1/clusterroles, rbac.authorization.k8s.io/v1/roles]
  when: >-
    !(object.?metadata.labels[?'kubernetes.io/bootstrapping'].orValue('') == 'rbac-defaults'
      && object.?metadata.name.orValue('').matches('^(system:.*|cluster-admin|admin|edit|view)$'))
  checks:
    - field: rules[*]
      expression: >-
        has(object.aggregationRule) || !('*' in value.?resources.orValue([]) && value.?apiGroups.orValue([]).exists(group,
            group in ['*', '', 'apps', 'autoscaling', 'batch', 'extensions', 'policy']
            || group.endsWith('.k8s.io') && group.substring(0, size(group) - 7) in [
              'admissionregistration', 'apiextensions', 'apiregistration', 'authentication', 'authorization', 'certificates',
              'coordination', 'discovery', 'events', 'flowcontrol.apiserver', 'internal.apiserver', 'lifecycle', 'networking',
              'node', 'rbac.authorization', 'resource', 'scheduling', 'storage', 'storagemigration']))
      message: grants every resource of a built-in API group
    - field: aggregationRule.clusterRoleSelectors[*]
      expression: >-
        value.?matchExpressions.orValue([]) != []
        || value.?matchLabels.orValue({}).exists(label, label != 'kubernetes.io/bootstrapping')
      message: takes in the rules of cluster-admin
examples:
  pass:
    - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, rules: [{apiGroups: [example.org], resources: ["*"], verbs: [get]}]}
    - - apiVersion: rbac.authorization.k8s.io/v1
        kind: ClusterRole
        metadata: {name: cluster-admin, labels: {kubernetes.io/bootstrapping: rbac-defaults}}
        rules: [{apiGroups: ["*"], resources: ["*"], verbs: ["*"]}]
      - apiVersion: rbac.authorization.k8s.io/v1
        kind: Role
        metadata: {name: extension-apiserver-authentication-reader, labels: {kubernetes.io/bootstrapping: rbac-defaults}}
        rules: [{apiGroups: [""], resources: [configmaps], resourceNames: [extension-apiserver-authentication], verbs: [get, list, watch]}]
    - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, aggregationRule: {clusterRoleSelectors: [matchLabels: {ours: "true"}]}}
    - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, rules: [{apiGroups: [metrics.k8s.io], resources: ["*"], verbs: [get]}]}
  fail:
    - apiVersion: rbac.authorization.k8s.io/v1
      kind: ClusterRole
      metadata: {name: our-admin, labels: {kubernetes.io/bootstrapping: rbac-defaults}}
      rules: [{apiGroups: ["*"], resources: ["*"], verbs: ["*"]}]
    - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, rules: [{apiGroups: ["*"], resources: ["*"], verbs: [get]}]}
    - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, rules: [{apiGroups: [certificates.k8s.io], resources: ["*"], verbs: [update]}]}
    - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, aggregationRule: {clusterRoleSelectors: [{}]}}
---
id: rbac-wildcard-verbs
title: Roles name the verbs that they grant on built-in resources
severity: medium
controls: {NIST-800-53: [AC-3, AC-6]}
rationale: On Kubernetes' own resources a wildcard includes deletecollection, escalate, bind and impersonate. An operator's rights over its own kinds are left alone.
remedy: List the verbs that are needed.
forEach:
  resources: [rbac.authorization.k8s.io/v1/clusterroles, rbac.authorization.k8s.io/v1/roles]
  when: >-
    !has(object.aggregationRule) && !(object.?metadata.labels[?'kubernetes.io/bootstrapping'].orValue('') == 'rbac-defaults'
      && object.?metadata.name.orValue('').matches('^(system:.*|cluster-admin|admin|edit|view)$'))
  checks:
    - field: rules[*]
      expression: >-
        !('*' in value.?verbs.orValue([]) && (value.?nonResourceURLs.orValue([]) != [] || value.?apiGroups.orValue([]).exists(group,
            group in ['*', '', 'apps', 'autoscaling', 'batch', 'extensions', 'policy']
            || group.endsWith('.k8s.io') && group.substring(0, size(group) - 7) in [
              'admissionregistration', 'apiextensions', 'apiregistration', 'authentication', 'authorization', 'certificates',
              'coordination', 'discovery', 'events', 'flowcontrol.apiserver', 'internal.apiserver', 'lifecycle', 'networking',
              'node', 'rbac.authorization', 'resource', 'scheduling', 'storage', 'storagemigration'])))
      message: grants every verb on built-in resources
examples:
  pass:
    - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, rules: [{apiGroups: [example.org], resources: [widgets], verbs: ["*"]}]}
    - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, rules: [{apiGroups: [metrics.k8s.io, gateway.networking.k8s.io], resources: [pods, gateways], verbs: ["*"]}]}
  fail:
    - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, rules: [{apiGroups: [apps], resources: [deployments], verbs: ["*"]}]}
    - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, rules: [{apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: ["*"]}]}
    - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, rules: [{nonResourceURLs: [/logs], verbs: ["*"]}]}
---
id: rbac-escalation
title: Roles do not let their holders grant themselves more
severity: high
controls: {NIST-800-53: [AC-6, AC-6(10)]}
rationale: The verbs bind and escalate switch off the check that nobody hands out a right they do not hold.
remedy: Remove the verbs, or tie them to particular, narrow roles with resourceNames.
forEach:
  resources: [rbac.authorization.k8s.io/v1/clusterroles, rbac.authorization.k8s.io/v1/roles]
  when: >-
    !has(object.aggregationRule) && !(object.?metadata.labels[?'kubernetes.io/bootstrapping'].orValue('') == 'rbac-defaults'
      && object.?metadata.name.orValue('').matches('^(system:.*|cluster-admin|admin|edit|view)$'))
  checks:
    - field: rules[*]
      expression: >-
        !(sets.intersects(value.?apiGroups.orValue([]), ['rbac.authorization.k8s.io', '*'])
          && sets.intersects(value.?resources.orValue([]), ['roles', 'clusterroles', '*'])
          && sets.intersects(value.?verbs.orValue([]), ['bind', 'escalate', '*'])
          && (value.?resourceNames.orValue([]) == [] || 'cluster-admin' in value.resourceNames))
      message: may bind or escalate any role, or cluster-admin
examples:
  pass:
    - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, rules: [{apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], verbs: [bind], resourceNames: [view]}]}
  fail:
    - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, rules: [{apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], verbs: [escalate]}]}
    - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, rules: [{apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], verbs: [bind], resourceNames: [cluster-admin]}]}
---
id: rbac-impersonation
title: Cluster roles do not let their holders act as anyone
severity: high
controls: {NIST-800-53: [AC-6, IA-2]}
rationale: Acting as any user or group includes acting as an administrator.
remedy: Remove impersonate, or tie it to particular names with resourceNames.
forEach:
  resources: [rbac.authorization.k8s.io/v1/clusterroles]
  when: >-
    !has(object.aggregationRule) && !(object.?metadata.labels[?'kubernetes.io/bootstrapping'].orValue('') == 'rbac-defaults'
      && object.?metadata.name.orValue('').matches('^(system:.*|cluster-admin|admin|edit|view)$'))
  checks:
    - field: rules[*]
      expression: >-
        !(sets.intersects(value.?apiGroups.orValue([]), ['', '*'])
          && sets.intersects(value.?resources.orValue([]), ['users', 'groups', 'serviceaccounts', '*'])
          && sets.intersects(value.?verbs.orValue([]), ['impersonate', '*'])
          && (value.?resourceNames.orValue([]) == [] || sets.intersects(value.resourceNames,
                ['system:masters', 'kubeadm:cluster-admins', 'system:cluster-admins', 'system:admin'])))
      message: may impersonate anyone, or an administrator
examples:
  pass:
    - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, rules: [{apiGroups: [""], resources: [users], verbs: [impersonate], resourceNames: [robot]}]}
  fail:
    - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, rules: [{apiGroups: [""], resources: [groups], verbs: [impersonate]}]}
    - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, rules: [{apiGroups: [""], resources: [users, groups], verbs: [impersonate], resourceNames: [robot, "system:masters"]}]}
---
id: rbac-all-secrets
title: Cluster roles do not read every Secret
severity: medium
controls: {NIST-800-53: [AC-3, AC-6, SC-28]}
rationale: Bound across the cluster, such a role reads every password and token in it. Listing and watching give the contents too.
remedy: Use a Role in each namespace that needs it, or name the Secrets with resourceNames.
forEach:
  resources: [rbac.authorization.k8s.io/v1/clusterroles]
  when: >-
    !has(object.aggregationRule) && !(object.?metadata.labels[?'kubernetes.io/bootstrapping'].orValue('') == 'rbac-defaults'
      && object.?metadata.name.orValue('').matches('^(system:.*|cluster-admin|admin|edit|view)$'))
  checks:
    - field: rules[*]
      expression: >-
        !(sets.intersects(value.?apiGroups.orValue([]), ['', '*'])
          && sets.intersects(value.?resources.orValue([]), ['secrets', '*'])
          && sets.intersects(value.?verbs.orValue([]), ['get', 'list', 'watch', '*'])
          && value.?resourceNames.orValue([]) == [])
      message: may read any Secret
examples:
  pass:
    - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, rules: [{apiGroups: [""], resources: [secrets], verbs: [get], resourceNames: [ca]}]}
  fail:
    - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, rules: [{apiGroups: [""], resources: [secrets], verbs: [list]}]}
---
id: rbac-pod-exec
title: Cluster roles do not run commands in every pod
severity: medium
controls: {NIST-800-53: [AC-6, AC-17]}
rationale: A shell in a pod has that pod's secrets and service account.
remedy: Use a Role in each namespace that needs it.
forEach:
  resources: [rbac.authorization.k8s.io/v1/clusterroles]
  when: >-
    !has(object.aggregationRule) && !(object.?metadata.labels[?'kubernetes.io/bootstrapping'].orValue('') == 'rbac-defaults'
      && object.?metadata.name.orValue('').matches('^(system:.*|cluster-admin|admin|edit|view)$'))
  checks:
    - field: rules[*]
      expression: >-
        !(sets.intersects(value.?apiGroups.orValue([]), ['', '*'])
          && (sets.intersects(value.?resources.orValue([]), ['pods/exec', 'pods/attach', '*/exec', '*/attach', '*'])
                && sets.intersects(value.?verbs.orValue([]), ['create', 'get', '*'])
              || sets.intersects(value.?resources.orValue([]), ['pods/ephemeralcontainers', '*/ephemeralcontainers', '*'])
                && sets.intersects(value.?verbs.orValue([]), ['patch', 'update', '*']))
          && value.?resourceNames.orValue([]) == [])
      message: may run commands in any pod
examples:
  pass:
    - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, rules: [{apiGroups: [""], resources: [pods, pods/log], verbs: [get]}]}
  fail:
    - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, rules: [{apiGroups: [""], resources: [pods/exec], verbs: [create]}]}
    - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, rules: [{apiGroups: [""], resources: ["*/attach"], verbs: [create]}]}
    - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, rules: [{apiGroups: [""], resources: [pods/ephemeralcontainers], verbs: [patch]}]}
---
id: rbac-node-proxy
title: Cluster roles do not reach the kubelets' API
severity: medium
controls: {NIST-800-53: [AC-6, AU-12]}
rationale: Even get on nodes/proxy can run commands in any pod, past admission and the audit log.
remedy: For monitoring, grant nodes/metrics and nodes/stats.
forEach:
  resources: [rbac.authorization.k8s.io/v1/clusterroles]
  when: >-
    !has(object.aggregationRule) && !(object.?metadata.labels[?'kubernetes.io/bootstrapping'].orValue('') == 'rbac-defaults'
      && object.?metadata.name.orValue('').matches('^(system:.*|cluster-admin|admin|edit|view)$'))
  checks:
    - field: rules[*]
      expression: >-
        !(sets.intersects(value.?apiGroups.orValue([]), ['', '*'])
          && sets.intersects(value.?resources.orValue([]), ['nodes/proxy', '*/proxy', '*'])
          && sets.intersects(value.?verbs.orValue([]), ['create', 'get', 'update', 'patch', 'delete', '*']))
      message: may call the kubelets' API
examples:
  pass:
    - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, rules: [{apiGroups: [""], resources: [nodes/metrics], verbs: [get]}]}
  fail:
    - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, rules: [{apiGroups: [""], resources: [nodes/proxy], verbs: [get]}]}
    - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, rules: [{apiGroups: [""], resources: [nodes/proxy], verbs: [update]}]}
---
id: rbac-token-minting
title: Cluster roles do not issue tokens for every service account
severity: high
controls: {NIST-800-53: [AC-6, IA-5]}
rationale: A token for a controller's account has all of that controller's rights.
remedy: Use a Role, and name the accounts with resourceNames.
forEach:
  resources: [rbac.authorization.k8s.io/v1/clusterroles]
  when: >-
    !has(object.aggregationRule) && !(object.?metadata.labels[?'kubernetes.io/bootstrapping'].orValue('') == 'rbac-defaults'
      && object.?metadata.name.orValue('').matches('^(system:.*|cluster-admin|admin|edit|view)$'))
  checks:
    - field: rules[*]
      expression: >-
        !(sets.intersects(value.?apiGroups.orValue([]), ['', '*'])
          && sets.intersects(value.?resources.orValue([]), ['serviceaccounts/token', '*/token', '*'])
          && sets.intersects(value.?verbs.orValue([]), ['create', '*'])
          && value.?resourceNames.orValue([]) == [])
      message: may issue a token for any service account
examples:
  pass:
    - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, rules: [{apiGroups: [""], resources: [serviceaccounts], verbs: [create]}]}
  fail:
    - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, rules: [{apiGroups: [""], resources: [serviceaccounts/token], verbs: [create]}]}
---
id: rbac-admission-webhooks
title: Cluster roles do not rewrite every admission webhook
severity: medium
controls: {NIST-800-53: [AC-6, CM-5]}
rationale: Whoever can edit any webhook can switch off the cluster's policies, or read and change every object as it is written.
remedy: Name the controller's own configurations with resourceNames.
forEach:
  resources: [rbac.authorization.k8s.io/v1/clusterroles]
  when: >-
    !has(object.aggregationRule) && !(object.?metadata.labels[?'kubernetes.io/bootstrapping'].orValue('') == 'rbac-defaults'
      && object.?metadata.name.orValue('').matches('^(system:.*|cluster-admin|admin|edit|view)$'))
  checks:
    - field: rules[*]
      expression: >-
        !(sets.intersects(value.?apiGroups.orValue([]), ['admissionregistration.k8s.io', '*'])
          && sets.intersects(value.?resources.orValue([]), ['mutatingwebhookconfigurations', 'validatingwebhookconfigurations', '*'])
          && sets.intersects(value.?verbs.orValue([]), ['update', 'patch', 'delete', 'deletecollection', '*'])
          && value.?resourceNames.orValue([]) == [])
      message: may change any admission webhook
examples:
  pass:
    - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, rules: [{apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations], verbs: [get]}]}
  fail:
    - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, rules: [{apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations], verbs: [patch]}]}
    - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, rules: [{apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], verbs: [deletecollection]}]}
---
id: rbac-cluster-admin
title: Nobody is bound to cluster-admin
severity: high
controls: {NIST-800-53: [AC-2(7), AC-6, AC-6(5)]}
rationale: The role can do anything to anything. Each holder is a way to lose the cluster. Bound in one namespace, it can still lift that namespace's Pod Security level and quotas.
remedy: Bind a narrower role. Record the administrators who do need it as an exception.
forEach:
  resources: [rbac.authorization.k8s.io/v1/clusterrolebindings, rbac.authorization.k8s.io/v1/rolebindings]
  checks:
    - field: subjects[*]
      expression: >-
        object.roleRef.name != 'cluster-admin' || object.roleRef.?kind.orValue('') == 'Role'
        || value.kind == 'Group' && value.name in ['system:masters', 'kubeadm:cluster-admins']
      messageExpression: >-
        'gives ' + object.roleRef.name + ' to ' + value.kind + ' ' + value.name
examples:
  pass:
    - apiVersion: rbac.authorization.k8s.io/v1
      kind: ClusterRoleBinding
      roleRef: {kind: ClusterRole, name: "cluster-admin"}
      subjects: [{kind: Group, name: "system:masters"}]
    - apiVersion: rbac.authorization.k8s.io/v1
      kind: RoleBinding
      roleRef: {kind: Role, name: "cluster-admin"}
      subjects: [{kind: ServiceAccount, name: deploy, namespace: ci}]
  fail:
    - apiVersion: rbac.authorization.k8s.io/v1
      kind: ClusterRoleBinding
      roleRef: {kind: ClusterRole, name: "cluster-admin"}
      subjects: [{kind: ServiceAccount, name: deploy, namespace: ci}]
    - apiVersion: rbac.authorization.k8s.io/v1
      kind: RoleBinding
      roleRef: {kind: ClusterRole, name: "cluster-admin"}
      subjects: [{kind: ServiceAccount, name: deploy, namespace: ci}]
---
id: rbac-anonymous
title: Callers without credentials have no rights
severity: high
controls: {NIST-800-53: [AC-3, AC-14]}
rationale: Anyone who can reach the API server has whatever these subjects have. Kubernetes itself gives them only its version, health and join details.
remedy: Remove system:anonymous and system:unauthenticated from the binding.
forEach:
  resources: [rbac.authorization.k8s.io/v1/clusterrolebindings, rbac.authorization.k8s.io/v1/rolebindings]
  checks:
    - field: subjects[*]
      expression: >-
        !(value.name in ['system:anonymous', 'system:unauthenticated'])
        || object.roleRef.?kind.orValue('') != 'Role' && object.roleRef.name in [
             'system:public-info-viewer', 'system:service-account-issuer-discovery', 'system:openshift:public-info-viewer']
        || object.roleRef.name == 'kubeadm:bootstrap-signer-clusterinfo' && object.?metadata.namespace.orValue('') == 'kube-public'
      messageExpression: >-
        'gives ' + object.roleRef.name + ' to ' + value.kind + ' ' + value.name
examples:
  pass:
    - apiVersion: rbac.authorization.k8s.io/v1
      kind: ClusterRoleBinding
      roleRef: {kind: ClusterRole, name: "system:public-info-viewer"}
      subjects: [{kind: Group, name: "system:unauthenticated"}]
  fail:
    - apiVersion: rbac.authorization.k8s.io/v1
      kind: ClusterRoleBinding
      roleRef: {kind: ClusterRole, name: "view"}
      subjects: [{kind: User, name: "system:anonymous"}]
    - apiVersion: rbac.authorization.k8s.io/v1
      kind: RoleBinding
      roleRef: {kind: Role, name: "system:public-info-viewer"}
      subjects: [{kind: Group, name: "system:unauthenticated"}]
---
id: rbac-everyone
title: Everyone who can sign in has no more than the platform gives them
severity: high
controls: {NIST-800-53: [AC-3, AC-6]}
rationale: These groups hold every pod's service account and, on some managed clusters, anyone with an account at the provider. A Role that only publishes ConfigMaps or named objects is left alone.
remedy: Bind the role to the particular users, groups or service accounts that need it.
inputs:
  - {name: roles, kubernetesInputSpec: {group: rbac.authorization.k8s.io, apiVersion: v1, resource: roles}}
forEach:
  resources: [rbac.authorization.k8s.io/v1/clusterrolebindings, rbac.authorization.k8s.io/v1/rolebindings]
  checks:
    - field: subjects[*]
      # The platform's own namespaces publish narrow roles to everyone, and it binds the listed ones across the cluster.
      expression: >-
        !(value.name in ['system:authenticated', 'system:authenticated:oauth', 'system:serviceaccounts'])
        || object.kind == 'RoleBinding' && !(object.roleRef.name in ['cluster-admin', 'admin', 'edit', 'view'])
           && object.?metadata.namespace.orValue('').matches('^(kube-public|openshift|openshift-.*)$')
        || object.roleRef.?kind.orValue('') == 'Role' && roles.byName[?object.roleRef.name].rules.orValue([]).all(rule,
             sets.contains(['get', 'list', 'watch'], rule.?verbs.orValue([])) && rule.?resources.orValue([]).all(resource,
               resource == 'configmaps' || rule.?resourceNames.orValue([]) != [] && !resource.matches('^secrets$|[*/]')))
        || value.name == 'system:authenticated:oauth' && object.roleRef.name == 'self-provisioner'
        || object.roleRef.?kind.orValue('') != 'Role' && object.roleRef.name in [
             'system:basic-user', 'system:discovery', 'system:public-info-viewer',
             'system:service-account-issuer-discovery', 'system:cluster-trust-bundle-discovery',
             'basic-user', 'cluster-status', 'console-extensions-reader', 'helm-chartrepos-viewer', 'self-access-reviewer',
             'system:build-strategy-docker', 'system:build-strategy-jenkinspipeline', 'system:build-strategy-source',
             'system:oauth-token-deleter', 'system:openshift:discovery', 'system:openshift:public-info-viewer',
             'system:openshift:scc:restricted-v2', 'system:openshift:scc:restricted-v3',
             'system:openshift:useroauthaccesstoken-manager', 'system:scope-impersonation', 'system:webhook']
      messageExpression: >-
        'gives ' + object.roleRef.name + ' to ' + value.kind + ' ' + value.name
examples:
  pass:
    - apiVersion: rbac.authorization.k8s.io/v1
      kind: ClusterRoleBinding
      roleRef: {kind: ClusterRole, name: "system:basic-user"}
      subjects: [{kind: Group, name: "system:authenticated"}]
    - - &to-everyone
        apiVersion: rbac.authorization.k8s.io/v1
        kind: RoleBinding
        metadata: {namespace: shop}
        roleRef: {kind: Role, name: reader}
        subjects: [{kind: Group, name: "system:authenticated"}]
      - &reader
        apiVersion: rbac.authorization.k8s.io/v1
        kind: Role
        metadata: {name: reader, namespace: shop}
        rules: [{apiGroups: [""], resources: [configmaps], verbs: [get]}]
  fail:
    - apiVersion: rbac.authorization.k8s.io/v1
      kind: ClusterRoleBinding
      roleRef: {kind: ClusterRole, name: "system:node"}
      subjects: [{kind: Group, name: "system:authenticated"}]
    - apiVersion: rbac.authorization.k8s.io/v1
      kind: RoleBinding
      roleRef: {kind: ClusterRole, name: "admin"}
      subjects: [{kind: Group, name: "system:serviceaccounts"}]
    - apiVersion: rbac.authorization.k8s.io/v1
      kind: ClusterRoleBinding
      roleRef: {kind: ClusterRole, name: "edit"}
      subjects: [{kind: Group, name: "system:authenticated"}]
    - [*to-everyone, {<<: *reader, rules: [{apiGroups: [""], resources: [secrets], verbs: [get]}]}]
    - [*to-everyone, {<<: *reader, rules: [{apiGroups: [""], resources: [configmaps], verbs: [update]}]}]
    - {<<: *to-everyone, roleRef: {kind: ClusterRole, name: secret-reader}}
---
id: rbac-default-account
title: The default service account has no rights
severity: medium
controls: {NIST-800-53: [AC-2, AC-6]}
rationale: Every pod in the namespace that names no account runs as it, and so has the same rights.
remedy: Make a ServiceAccount for the workload, and bind the role to that.
forEach:
  resources: [rbac.authorization.k8s.io/v1/clusterrolebindings, rbac.authorization.k8s.io/v1/rolebindings]
  checks:
    - field: subjects[*]
      # A namespace's group includes it. OpenShift lets that group pull the namespace's images.
      expression: >-
        !(value.kind == 'ServiceAccount' && value.name == 'default')
        && !(value.kind == 'User' && value.name.matches('^system:serviceaccount:[^:]+:default$'))
        && !(value.kind == 'Group' && value.name.startsWith('system:serviceaccounts:') && object.roleRef.name != 'system:image-puller')
      messageExpression: >-
        'gives ' + object.roleRef.name + ' to the default service account'
examples:
  pass:
    - apiVersion: rbac.authorization.k8s.io/v1
      kind: ClusterRoleBinding
      roleRef: {kind: ClusterRole, name: "view"}
      subjects: [{kind: ServiceAccount, name: app, namespace: shop}]
  fail:
    - apiVersion: rbac.authorization.k8s.io/v1
      kind: ClusterRoleBinding
      roleRef: {kind: ClusterRole, name: "view"}
      subjects: [{kind: ServiceAccount, name: default, namespace: shop}]
    - apiVersion: rbac.authorization.k8s.io/v1
      kind: RoleBinding
      roleRef: {kind: ClusterRole, name: "view"}
      subjects: [{kind: User, name: "system:serviceaccount:shop:default"}]
    - apiVersion: rbac.authorization.k8s.io/v1
      kind: RoleBinding
      roleRef: {kind: ClusterRole, name: "edit"}
      subjects: [{kind: Group, name: "system:serviceaccounts:shop"}]
