# Five services that call each other by short names, such as http://orders, behind one HTTPS host.
# Only the hosted zone is made by hand. Replace the zone, the domain and the images with your own.
apiVersion: v1
kind: Namespace
metadata:
  name: store
---
apiVersion: ecs-operator.dev/v1alpha1
kind: EcsEnvironment
metadata:
  name: store
spec:
  dns: {hostedZoneIds: [Z0EXAMPLE], issueCertificates: true}
  # Each Kubernetes namespace gets short names of its own.
  discovery: {namespace: "{namespace}.internal"}
---
apiVersion: ecs-operator.dev/v1alpha1
kind: EcsService
metadata:
  name: ui
  namespace: store
spec:
  environmentName: store
  containers:
    - name: ui
      image: example/ui:1.0.0
      ports: [{name: http, containerPort: 8080, appProtocol: http}]
      env:
        - {name: CATALOG_URL, value: "http://catalog"}
        - {name: CARTS_URL, value: "http://carts"}
        - {name: CHECKOUT_URL, value: "http://checkout"}
        - {name: ORDERS_URL, value: "http://orders"}
  routes: [{hosts: [store.example.com]}]
  # With no services of its own, it is only a client.
  serviceConnect: {}
---
apiVersion: ecs-operator.dev/v1alpha1
kind: EcsService
metadata:
  name: catalog
  namespace: store
spec:
  environmentName: store
  containers:
    - name: catalog
      image: example/catalog:1.0.0
      ports: [{name: http, containerPort: 8080, appProtocol: http}]
  serviceConnect:
    services: [{clientPort: 80}]
  network:
    allowFrom: [{service: {name: ui}}]
---
apiVersion: ecs-operator.dev/v1alpha1
kind: EcsService
metadata:
  name: carts
  namespace: store
spec:
  environmentName: store
  containers:
    - name: carts
      image: example/carts:1.0.0
      ports: [{name: http, containerPort: 8080, appProtocol: http}]
  serviceConnect:
    services: [{clientPort: 80}]
  network:
    allowFrom: [{service: {name: ui}}]
---
apiVersion: ecs-operator.dev/v1alpha1
kind: EcsService
metadata:
  name: checkout
  namespace: store
spec:
  environmentName: store
  containers:
    - name: checkout
      image: example/checkout:1.0.0
      ports: [{name: http, containerPort: 8080, appProtocol: http}]
      env:
        - {name: ORDERS_URL, value: "http://orders"}
  serviceConnect:
    services: [{clientPort: 80}]
  network:
    allowFrom: [{service: {name: ui}}]
---
apiVersion: ecs-operator.dev/v1alpha1
kind: EcsService
metadata:
  name: orders
  namespace: store
spec:
  environmentName: store
  containers:
    - name: orders
      image: example/orders:1.0.0
      ports: [{name: http, containerPort: 8080, appProtocol: http}]
  serviceConnect:
    services: [{clientPort: 80}]
  network:
    allowFrom: [{service: {name: ui}}, {service: {name: checkout}}]
