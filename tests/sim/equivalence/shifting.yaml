# The strategies in which ECS shifts traffic.
least:
  containers: [{name: web, image: example/web:1, ports: [{containerPort: 8080}]}]
  routes: [{paths: [/]}]

a:
  containers: [{name: web, image: example/web:1, ports: [{containerPort: 8080}]}]
  routes: [{paths: [/], preview: {hosts: [next.example.com]}}]
  deployment: {strategy: Canary, bakeTimeMinutes: 1, canary: {percent: 25, waitMinutes: 1}, promotion: Manual}

b:
  containers: [{name: web, image: example/web:1, ports: [{containerPort: 8080}]}]
  routes: [{paths: [/]}]
  deployment: {strategy: Linear, bakeTimeMinutes: 2, linear: {stepPercent: 50, waitMinutes: 1}}
