# Windows container instances, in their default network mode.
least:
  launchType: EC2
  networkMode: default
  containers: [{name: web, image: example/web:1, memory: 64}]

a:
  launchType: EC2
  networkMode: default
  runtimePlatform: {operatingSystemFamily: WINDOWS_SERVER_2022_CORE}
  volumes:
    - name: share
      fsxWindowsFileServerVolumeConfiguration:
        fileSystemId: fs-0aaaaaaa
        rootDirectory: share
        authorizationConfig: {credentialsParameter: /a, domain: a.example.com}
  containers:
    - {name: web, image: example/web:2, memory: 128, volumeMounts: [{name: share, mountPath: 'C:\share', readOnly: true}]}

b:
  launchType: EC2
  networkMode: default
  runtimePlatform: {operatingSystemFamily: WINDOWS_SERVER_2019_FULL}
  containers: [{name: web, image: example/web:2, memory: 128}]
