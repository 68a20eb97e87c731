# The namespaces that Kubernetes and OpenShift make for themselves are passed over.
id: network-ingress-policy
title: Each namespace limits what can reach its pods
severity: medium
controls: {NIST-800-53: [AC-4, SC-7, SC-7(5)]}
rationale: A pod that no policy selects accepts connections from every other pod in the cluster.
remedy: Add a NetworkPolicy with an empty podSelector and the policy type Ingress, then allow what is needed.
inputs:
  - {name: policies, kubernetesInputSpec: {group: networking.k8s.io, apiVersion: v1, resource: networkpolicies}}
forEach:
  resources: [v1/namespaces]
  clusterOnly: true
  when: "!object.metadata.name.matches('^(kube-(system|public|node-lease)|openshift|openshift-.*)$')"
  checks:
    - expression: >-
        policies.items.exists(policy, policy.?spec.podSelector.orValue({}).all(part, size(policy.spec.podSelector[part]) == 0)
          && (policy.?spec.policyTypes.orValue([]) == [] || 'Ingress' in policy.spec.policyTypes))
      message: has no ingress policy for all of its pods
    # Policies add up, so one that allows everything undoes the others.
    - expression: >-
        !policies.items.exists(policy, policy.?spec.podSelector.orValue({}).all(part, size(policy.spec.podSelector[part]) == 0)
          && (policy.?spec.policyTypes.orValue([]) == [] || 'Ingress' in policy.spec.policyTypes)
          && policy.?spec.ingress.orValue([]).exists(rule,
            (rule.?ports.orValue([]) == [] || rule.ports.exists(entry, !has(entry.port) || entry.port in [0, 1] && entry.?endPort.orValue(0) == 65535))
            && (rule.?from.orValue([]) == [] || rule.from.exists(peer,
              peer.?ipBlock.cidr.orValue('').endsWith('/0') && peer.ipBlock.?except.orValue([]) == []
              || has(peer.namespaceSelector) && [peer.namespaceSelector, peer.?podSelector.orValue({})].all(selector,
                 selector.all(part, size(selector[part]) == 0))))))
      message: has a policy that allows all ingress for all of its pods
examples:
  pass:
    - - &shop {apiVersion: v1, kind: Namespace, metadata: {name: shop}}
      - &policy {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {namespace: shop}, spec: {podSelector: {}}}
    - [*shop, {<<: *policy, spec: {ingress: [ports: [port: 443], from: [podSelector: {}]]}}]
    - [*shop, *policy, {<<: *policy, spec: {podSelector: {matchLabels: {app: web}}, ingress: [{}]}}]
  fail:
    - [*shop, {<<: *policy, metadata: {namespace: other}}]
    - [*shop, {<<: *policy, spec: {podSelector: {matchLabels: {app: web}}}}]
    - [*shop, *policy, {<<: *policy, spec: {ingress: [{}]}}]
    - [*shop, {<<: *policy, spec: {ingress: [from: [namespaceSelector: {}]]}}]
    - [*shop, {<<: *policy, spec: {ingress: [{from: [ipBlock: {cidr: 0.0.0.0/0}], ports: [protocol: TCP]}]}}]
---
id: network-egress-policy
title: Each namespace limits where its pods can connect
severity: low
controls: {NIST-800-53: [AC-4, SC-7(5)]}
rationale: A broken pod can otherwise reach the cloud's credentials service, and send data anywhere.
remedy: Add a NetworkPolicy with an empty podSelector and the policy type Egress, then allow DNS and what else is needed.
inputs:
  - {name: policies, kubernetesInputSpec: {group: networking.k8s.io, apiVersion: v1, resource: networkpolicies}}
forEach:
  resources: [v1/namespaces]
  clusterOnly: true
  when: "!object.metadata.name.matches('^(kube-(system|public|node-lease)|openshift|openshift-.*)$')"
  checks:
    - expression: >-
        policies.items.exists(policy, policy.?spec.podSelector.orValue({}).all(part, size(policy.spec.podSelector[part]) == 0)
          && ('Egress' in policy.?spec.policyTypes.orValue([])
            || policy.?spec.policyTypes.orValue([]) == [] && policy.?spec.egress.orValue([]) != []))
      message: has no egress policy for all of its pods
    # Policies add up, so one that allows everything undoes the others.
    - expression: >-
        !policies.items.exists(policy, policy.?spec.podSelector.orValue({}).all(part, size(policy.spec.podSelector[part]) == 0)
          && ('Egress' in policy.?spec.policyTypes.orValue([])
            || policy.?spec.policyTypes.orValue([]) == [] && policy.?spec.egress.orValue([]) != [])
          && policy.?spec.egress.orValue([]).exists(rule,
            (rule.?ports.orValue([]) == [] || rule.ports.exists(entry, !has(entry.port) || entry.port in [0, 1] && entry.?endPort.orValue(0) == 65535))
            && (rule.?to.orValue([]) == [] || rule.to.exists(peer,
              peer.?ipBlock.cidr.orValue('').endsWith('/0') && peer.ipBlock.?except.orValue([]) == []))))
      message: has a policy that allows all egress for all of its pods
examples:
  pass:
    - - &shop {apiVersion: v1, kind: Namespace, metadata: {name: shop}}
      - &policy {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {namespace: shop}, spec: {policyTypes: [Egress]}}
    - [*shop, {<<: *policy, spec: {egress: [ports: [port: 53], to: [namespaceSelector: {}]]}}]
    - [*shop, {<<: *policy, spec: {egress: [to: [ipBlock: {cidr: 0.0.0.0/0, except: [169.254.0.0/16]}]]}}]
  fail:
    - [*shop, {<<: *policy, spec: {policyTypes: [Ingress]}}]
    - [*shop, *policy, {<<: *policy, spec: {policyTypes: [Egress], egress: [{}]}}]
    - [*shop, {<<: *policy, spec: {policyTypes: [Egress], egress: [to: [ipBlock: {cidr: "::/0"}]]}}]
---
id: network-open-policy
title: No policy opens every pod to everything
severity: medium
controls: {NIST-800-53: [AC-4, SC-7]}
rationale: Policies add up, so one that allows all ports from anywhere cancels every other in its namespace.
remedy: Give the rule a from, or ports, or give the policy a podSelector.
forEach:
  resources: [networking.k8s.io/v1/networkpolicies]
  checks:
    - field: spec.ingress[*]
      expression: >-
        !(object.?spec.podSelector.orValue({}).all(part, size(object.spec.podSelector[part]) == 0)
          && (object.?spec.policyTypes.orValue([]) == [] || 'Ingress' in object.spec.policyTypes)
          && (value.?ports.orValue([]) == [] || value.ports.exists(entry, !has(entry.port) || entry.port in [0, 1] && entry.?endPort.orValue(0) == 65535))
          && (value.?from.orValue([]) == [] || value.from.exists(peer,
              peer.?ipBlock.cidr.orValue('').endsWith('/0') && peer.ipBlock.?except.orValue([]) == []
              || has(peer.namespaceSelector) && [peer.namespaceSelector, peer.?podSelector.orValue({})].all(selector,
                 selector.all(part, size(selector[part]) == 0)))))
      message: allows all traffic to every pod
examples:
  pass:
    - &policy {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, spec: {ingress: [from: [podSelector: {}]]}}
    - {<<: *policy, spec: {policyTypes: [Egress], ingress: [{}]}}
    - {<<: *policy, spec: {ingress: [from: [{namespaceSelector: {}, podSelector: {matchLabels: {app: web}}}]]}}
  fail:
    - {<<: *policy, spec: {podSelector: {}, ingress: [{}]}}
    - {<<: *policy, spec: {ingress: [from: [ipBlock: {cidr: 0.0.0.0/0}]]}}
    - {<<: *policy, spec: {ingress: [from: [namespaceSelector: {}]]}}
    - {<<: *policy, spec: {ingress: [ports: [{port: 1, endPort: 65535}]]}}
---
id: network-external-addresses
title: Services claim no addresses of their own choosing
severity: medium
controls: {NIST-800-53: [AC-4, SC-7]}
rationale: Every node sends traffic for such an address to the Service, so its author can intercept any destination.
remedy: Use a Service of type LoadBalancer, and turn on the DenyServiceExternalIPs admission plugin.
forEach:
  resources: [v1/services]
  checks:
    - {field: "spec.externalIPs[*]", expression: "false", messageExpression: "'claims the address ' + value"}
examples:
  pass: [{apiVersion: v1, kind: Service, spec: {type: LoadBalancer}}]
  fail: [{apiVersion: v1, kind: Service, spec: {externalIPs: [192.0.2.1]}}]
---
id: namespace-pod-security
title: Each namespace enforces a Pod Security level
severity: medium
controls: {NIST-800-53: [AC-6, CM-7]}
rationale: Without a level, whoever can create a pod there can take over a node.
remedy: >-
  Label the namespace pod-security.kubernetes.io/enforce=restricted, or baseline. Try it first with kubectl label
  --dry-run=server. Where the API server's defaults or a policy engine do this, record an exception.
forEach:
  resources: [v1/namespaces]
  # OpenShift's security context constraints govern the namespaces that carry its annotation.
  when: >-
    !object.metadata.name.matches('^(kube-(system|public|node-lease)|openshift|openshift-.*)$')
    && !object.metadata.?annotations[?'openshift.io/sa.scc.uid-range'].hasValue()
  checks:
    - field: metadata.labels["pod-security.kubernetes.io/enforce"]
      expression: value in ['baseline', 'restricted']
      message: admits privileged pods
examples:
  pass: [{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {pod-security.kubernetes.io/enforce: baseline}}}]
  fail: [{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {pod-security.kubernetes.io/warn: baseline}}}]
---
id: namespace-deletion-protection
title: Namespaces that hold data are protected from deletion
severity: medium
controls: {NIST-800-53: [CM-5, CP-9, SI-12]}
rationale: Deleting a namespace deletes its claims, and with them, as a rule, the disks.
remedy: Label the namespace policy.kruise.io/delete-protection=Always, which Stanchion's guard enforces.
inputs:
  - {name: claims, kubernetesInputSpec: {apiVersion: v1, resource: persistentvolumeclaims}}
forEach:
  resources: [v1/namespaces]
  clusterOnly: true
  # The API server itself refuses to delete these.
  when: size(claims.items) > 0 && !(object.metadata.name in ['default', 'kube-system', 'kube-public'])
  checks:
    - field: metadata.labels["policy.kruise.io/delete-protection"]
      expression: value in ['Always', 'Cascading']
      message: holds volume claims, and can be deleted
examples:
  pass:
    - - {apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {policy.kruise.io/delete-protection: Always}}}
      - &claim {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, namespace: shop}}
  fail:
    - [{apiVersion: v1, kind: Namespace, metadata: {name: shop}}, *claim]
