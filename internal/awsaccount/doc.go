// Package awsaccount runs the conformance suite on the AWS account that a user
// names. It has only tests, and docs/internals/testing-on-aws.md describes them.
//
// They are apart from the driver's, which replace the credentials with dummy ones.
package awsaccount
