// Asks banditd which button to show, then reports a checkout. See docs/clients.md.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/local"
	"google.golang.org/grpc/status"

	banditv1 "banditd/gen/bandit/v1"
)

// connect is called once, at start-up: a connection serves all goroutines and reconnects.
func connect() (*grpc.ClientConn, error) {
	address := os.Getenv("BANDIT_ADDR")
	if address == "" {
		address = "127.0.0.1:50051"
	}
	reconnect := grpc.ConnectParams{Backoff: backoff.DefaultConfig, MinConnectTimeout: time.Second}
	reconnect.Backoff.MaxDelay = time.Second
	// Local credentials allow only loopback and Unix sockets.
	return grpc.Dial(address,
		grpc.WithTransportCredentials(local.NewCredentials()),
		grpc.WithAuthority("localhost"),
		grpc.WithConnectParams(reconnect),
		grpc.WithNoProxy())
}

// choose never makes a page wait long for a decision, nor fail for want of one.
func choose(ctx context.Context, bandit banditv1.BanditServiceClient, experiment string) *banditv1.Decision {
	ctx, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
	defer cancel()
	response, err := bandit.Choose(ctx, &banditv1.ChooseRequest{Experiment: experiment})
	if err != nil {
		log.Printf("using the default: %v", err)
		return &banditv1.Decision{Arm: "blue"}
	}
	return response.Decision
}

// report retries, which is safe: a reward counts once however often it is sent.
func report(ctx context.Context, bandit banditv1.BanditServiceClient, id string, reward float64) (banditv1.ReportOutcome, error) {
	request := &banditv1.ReportRequest{DecisionId: id, Reward: &reward}
	for pause := 100 * time.Millisecond; ; pause *= 2 {
		attempt, cancel := context.WithTimeout(ctx, 2*time.Second)
		response, err := bandit.Report(attempt, request, grpc.WaitForReady(true))
		cancel()
		code := status.Code(err)
		retriable := code == codes.Unavailable || code == codes.DeadlineExceeded
		if !retriable || pause > 2*time.Second || ctx.Err() != nil {
			return response.GetOutcome(), err
		}
		time.Sleep(pause)
	}
}

func main() {
	conn, err := connect()
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()
	ctx, bandit := context.Background(), banditv1.NewBanditServiceClient(conn)

	decision := choose(ctx, bandit, "checkout-button")
	fmt.Println("show", decision.Arm)
	if decision.Id == "" { // the default has none, and nothing to report
		return
	}
	outcome, err := report(ctx, bandit, decision.Id, 1)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(outcome)
}
