# The jobs that the generator may apply, each as its kind and spec. $SERVICE is the name of a service beside it.
own: {kind: EcsJob, spec: {}}
failing: {kind: EcsJob, spec: {backoffLimit: 2, containers: [{name: job, image: example/crashing:1}]}}
missing: {kind: EcsJob, spec: {activeDeadlineSeconds: 400, containers: [{name: job, image: example/missing:1}]}}
brief: {kind: EcsJob, spec: {ttlSecondsAfterFinished: 30, taskRole: {statements: [{actions: ["s3:GetObject"], resources: ["arn:aws:s3:::a/*"]}]}}}
borrowing: {kind: EcsJob, spec: {containers: null, fromService: {name: $SERVICE, container: web, args: [fix]}}}
borrowing-failing: {kind: EcsJob, spec: {containers: null, backoffLimit: 1, fromService: {name: $SERVICE, container: web, args: [fail]}}}
forbidding: {kind: EcsCronJob, spec: {schedule: "* * * * *"}}
replacing: {kind: EcsCronJob, spec: {schedule: "* * * * *", concurrencyPolicy: Replace, successfulJobsHistoryLimit: 0}}
allowing:
  kind: EcsCronJob
  spec:
    schedule: "*/2 * * * *"
    concurrencyPolicy: Allow
    startingDeadlineSeconds: 60
    jobTemplate: {spec: {containers: null, fromService: {name: $SERVICE, container: web, args: [report]}}}
