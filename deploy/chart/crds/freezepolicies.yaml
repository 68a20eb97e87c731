apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: freezepolicies.stanchion.dev
spec:
  group: stanchion.dev
  scope: Cluster
  names: {kind: FreezePolicy, plural: freezepolicies, singular: freezepolicy}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Kind, type: string, jsonPath: .spec.target.kind}
        - {name: Action, type: string, jsonPath: .spec.action}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Freezes fields of one kind, for good or during phases.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [target]
              properties:
                target:
                  description: The objects that the policy covers.
                  type: object
                  required: [apiVersion, kind]
                  properties:
                    apiVersion:
                      description: Paths and conditions see objects in this version, whichever one is written.
                      type: string
                    kind: {type: string}
                    namespaceSelector: &selector
                      description: A label selector. Without one, all match.
                      type: object
                      x-kubernetes-map-type: atomic
                      properties:
                        matchLabels:
                          type: object
                          maxProperties: 32
                          additionalProperties: {type: string}
                        matchExpressions:
                          type: array
                          maxItems: 32
                          items:
                            type: object
                            required: [key, operator]
                            properties:
                              key: {type: string}
                              operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
                              values: &names
                                type: array
                                maxItems: 64
                                items: {type: string, maxLength: 256}
                    objectSelector: *selector
                immutable:
                  description: >-
                    Fields that never change, such as spec.engine, spec.disks[*].size or
                    metadata.labels["example.com/tier"].
                  <<: *names
                phases:
                  description: States in which spec is frozen. Every phase that holds applies.
                  type: array
                  maxItems: 16
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items:
                    type: object
                    required: [name, when]
                    properties:
                      name: {type: string, minLength: 1, maxLength: 63}
                      when:
                        description: CEL on `object`, which is the object as stored before the update.
                        type: string
                      mutable:
                        description: Paths under spec that may still change in this phase.
                        <<: *names
                action:
                  description: Deny refuses a change. Warn lets it pass and tells its author.
                  type: string
                  enum: [Deny, Warn]
                  default: Deny
                exempt:
                  description: Who may change anything.
                  type: object
                  properties:
                    users: *names
                    groups: *names
            status:
              type: object
              properties:
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status, reason, message, lastTransitionTime]
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer, format: int64}
                      lastTransitionTime: {type: string, format: date-time}
