# docs/guides/install.md says how to run this image, and what Docker's default profile does to io_uring.
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH VERSION=devel COMMIT
RUN GOARCH=$TARGETARCH make build VERSION="$VERSION" COMMIT="$COMMIT" && mkdir -p /empty/skerry

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/bin/skerry /usr/bin/skerry
COPY --from=build --chown=65532:65532 /empty/ /var/lib/
COPY packaging/docker/broker.toml /etc/skerry/broker.toml
USER 65532:65532
VOLUME /var/lib/skerry
EXPOSE 9092
ENTRYPOINT ["/usr/bin/skerry"]
CMD ["serve"]
