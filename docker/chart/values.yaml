# Push the Dockerfile's targets as REPOSITORY:VERSION-service, and -cpu or -cuda.
image:
  repository: ""
  version: "" # the chart's own by default
  pullSecrets: []

# The name of your Secret with LATENTSCAN_REDIS_URL and LATENTSCAN_DATABASE_URL, and any AWS_* credentials.
secret: ""
# Other environment variables for every pod, such as LATENTSCAN_BUNDLES_URL.
settings: {}
# An existing account, for example one that is bound to a cloud role for S3.
serviceAccount: ""

worker:
  gpu: false # true gives each worker one GPU
  replicas: 1 # the least number, when scaling is on
  resources:
    requests: {cpu: "2", memory: 3Gi}
    limits: {cpu: "2", memory: 4Gi}
  nodeSelector: {}
  tolerations: []
  scaling: {enabled: false, maxReplicas: 8, backlogPerReplica: 2000}

extraction:
  replicas: 1
  processes: 2 # each may take 2 GiB
  resources:
    requests: {cpu: "1", memory: 1Gi}
    limits: {cpu: "2", memory: 5Gi}
  nodeSelector: {}
  tolerations: []
  scaling: {enabled: false, maxReplicas: 8, backlogPerReplica: 50}

api:
  replicas: 2
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {cpu: "1", memory: 2Gi}
  nodeSelector: {}
  tolerations: []

migration:
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {cpu: "1", memory: 512Mi}
